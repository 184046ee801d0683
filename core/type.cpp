#include "regraft/core/type.h"

#include <algorithm>

#include "regraft/core/error.h"

namespace regraft {

Shape to_shape(std::span<const int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<Ints> to_ints(std::span<const Dim> dims) {
  Ints sizes;
  sizes.reserve(dims.size());
  for (const Dim& dim : dims) {
    const auto size = dim.constant();
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

Dim product(std::span<const Dim> dims) {
  // Numbers are kept apart, as they are far cheaper to multiply.
  Dim numbers = 1;
  Dim others = 1;
  for (const Dim& dim : dims) {
    Dim& part = dim.constant() ? numbers : others;
    part = part * dim;
  }
  return numbers * others;
}

bool identical(std::span<const Dim> a, std::span<const Dim> b) { return std::ranges::equal(a, b, &Dim::identical); }

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (size_t k = 0; k < b.size(); ++k) {
    Dim& size = result[a.size() - b.size() + k];
    if (size.constant() && b[k].constant() && size != b[k] && size != 1 && b[k] != 1) {
      fail("sizes {} and {} do not broadcast", *size.constant(), *b[k].constant());
    }
    size = broadcast(size, b[k]);
  }
  return result;
}

Type Type::tensor(ElementType element, std::optional<Shape> shape) { return {Kind::Tensor, element, std::move(shape)}; }
Type Type::sequence(Type item) { return {.kind = Kind::Sequence, .item = std::make_shared<Type>(std::move(item))}; }
Type Type::optional(Type item) { return {.kind = Kind::Optional, .item = std::make_shared<Type>(std::move(item))}; }

Type Type::map(ElementType key, Type item) {
  return {.kind = Kind::Map, .element = key, .item = std::make_shared<Type>(std::move(item))};
}

Type Type::without_shape() const {
  return {kind, element, std::nullopt, item ? std::make_shared<Type>(item->without_shape()) : nullptr};
}

bool Type::identical(const Type& other) const {
  return kind == other.kind && element == other.element && rank() == other.rank() &&
         (!shape || regraft::identical(*shape, *other.shape)) && (!item || item->identical(*other.item));
}

Type common_type(const Type& a, const Type& b) {
  // Both sides of a branch or a back edge have one kind and element type, so either may supply them.
  if (a.kind == Type::Kind::Unknown) return b.without_shape();
  if (b.kind == Type::Kind::Unknown) return a.without_shape();
  if (a.kind != b.kind) {
    if (a.kind == Type::Kind::Optional) return Type::optional(common_type(*a.item, b));
    return b.kind == Type::Kind::Optional ? common_type(b, a) : Type();
  }
  Type common{a.kind, a.element == ElementType::Unknown ? b.element : a.element};
  if (a.item) common.item = std::make_shared<Type>(common_type(*a.item, *b.item));
  if (a.shape && a.rank() == b.rank()) {
    common.shape = a.shape;
    for (size_t k = 0; k < a.shape->size(); ++k) {
      if ((*a.shape)[k] != (*b.shape)[k]) (*common.shape)[k] = Dim::unknown();
    }
  }
  return common;
}

bool contradict(const Type& a, const Type& b) {
  if (a.kind == Type::Kind::Unknown || b.kind == Type::Kind::Unknown) return false;
  if (a.kind != b.kind) return true;
  if (a.element != b.element && a.element != ElementType::Unknown && b.element != ElementType::Unknown) return true;
  if (a.item) return contradict(*a.item, *b.item);
  return a.shape && b.shape &&
         !std::ranges::equal(*a.shape, *b.shape, [](const Dim& x, const Dim& y) { return !provably_different(x, y); });
}

}  // namespace regraft
