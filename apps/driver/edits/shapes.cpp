#include "regraft/apps/driver/edits/shapes.h"

#include <algorithm>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/text/spell.h"

namespace regraft::edits {
namespace {

bool is_named(const Symbol& symbol) { return !symbol.name.empty(); }

// Names whose new size is unknown stay.
void substitute(Dim& size, const std::map<Name, Dim>& sizes) {
  const auto found = sizes.find(name_of_size(size));
  if (found != sizes.end() && !found->second.is_unknown()) size = found->second;
}

void substitute(Type& type, const std::map<Name, Dim>& sizes) {
  if (!type.shape) return;
  for (Dim& size : *type.shape) substitute(size, sizes);
}

}  // namespace

Name name_of_size(const Dim& size) { return size.symbol() ? size.symbol()->name : Name(); }

bool widens(const Value& input, const Shape& shape) {
  const std::optional<Shape>& old = input.declared.shape;
  const auto narrows = [](const Dim& before, const Dim& after) {
    if (before.is_unknown()) return true;
    return after.is_unknown() ? !before.constant() : before.range().contains(after.range());
  };
  return old && !std::ranges::equal(*old, shape, narrows);
}

void Resizing::set_shape(Value& input, Shape shape, std::map<Name, Dim>& implied) {
  if (!input.declared.is_tensor())
    throw UsageError(str("input '{}' is {}, and only a tensor has a shape", input.name, spell(input.declared)));
  widens_ |= edits::widens(input, shape);
  const std::optional<Shape>& old = input.declared.shape;
  if (old && old->size() != shape.size()) {
    rank_change_ = str("input '{}' is {}, and cannot be {}", input.name, spell(input.declared),
                       spell(Type::tensor(input.declared.element, shape)));
  }
  for (size_t axis = 0; input.declared.rank() == shape.size() && axis < shape.size(); ++axis) {
    const Dim& before = (*old)[axis];
    Dim& after = shape[axis];
    if (before.constant() && !after.constant()) opened_axes_.push_back({input.name, axis, *before.constant()});
    if (!before.constant() && after.is_unknown()) after = before;
    // The facts have no name where the file has a mere placeholder.
    const Name name = name_of_size(before);
    if (name.empty() || input.rank() != shape.size() || name_of_size((*input.shape())[axis]).empty()) continue;
    Dim& size = implied.try_emplace(name, after).first->second;
    if (size != after) size = Dim::unknown();
  }
  input.declared.shape = std::move(shape);
}

void Resizing::set_shapes(const Values& inputs, const std::vector<std::pair<Value*, Shape>>& shapes) {
  std::map<Name, Dim> implied;
  for (const auto& [input, shape] : shapes) set_shape(*input, shape, implied);
  std::erase_if(implied, [](const auto& entry) { return name_of_size(entry.second) == entry.first; });
  for (Value* input : inputs) {
    if (!std::ranges::contains(std::views::keys(shapes), input)) substitute(input->declared, implied);
  }
  record(implied);
}

void Resizing::set_dims(const Values& inputs, const std::map<Name, Dim>& sizes) {
  for (const auto& [name, size] : sizes) {
    const auto earlier = sizes_.find(name);
    if (earlier != sizes_.end() && earlier->second.constant() && earlier->second != size) {
      throw UsageError(str("--dim makes '{}' {}, and --input-shape makes it {}", name, size.to_string(),
                           earlier->second.to_string()));
    }
  }
  for (Value* input : inputs) {
    const Type before = input->declared;
    substitute(input->declared, sizes);
    if (!before.shape) continue;
    for (const auto& [old, size] : std::views::zip(*before.shape, *input->declared.shape)) {
      widens_ |= !old.identical(size) && !old.range().contains(size.range());
    }
  }
  record(sizes);
}

void Resizing::record(const std::map<Name, Dim>& sizes) {
  for (Dim& size : std::views::values(sizes_)) substitute(size, sizes);
  sizes_.insert(sizes.begin(), sizes.end());
}

Type Resizing::follow(Type declared, const Value& value) const {
  if (!declared.shape) return with_known_sizes(std::move(declared), value);
  const bool is_inferred = declared.rank() == value.rank();
  for (size_t axis = 0; axis < declared.shape->size(); ++axis) {
    Dim& size = (*declared.shape)[axis];
    const Dim inferred = is_inferred ? (*value.shape())[axis] : Dim::unknown();
    const bool is_stale = size.constant() ? widens_ : sizes_.contains(name_of_size(size));
    if (!is_stale && !size.is_unknown()) continue;
    if (!name_of_size(inferred).empty()) {
      size = inferred;
    } else if (size.constant() || size.is_unknown() || std::ranges::any_of(inferred.symbols(), is_named)) {
      size = Dim::unknown();
    } else {
      // Inference has nothing to say, so the name that the file gave is all there is to go by.
      size = sizes_.at(name_of_size(size));
    }
  }
  return with_known_sizes(std::move(declared), value);
}

Type with_known_sizes(Type declared, const Value& value) {
  if (!declared.is_tensor() || !value.shape()) return declared;
  if (!declared.shape) declared.shape = Shape(*value.rank(), Dim::unknown());
  if (declared.rank() != value.rank()) return declared;
  for (auto [size, inferred] : std::views::zip(*declared.shape, *value.shape())) {
    if (inferred.constant()) size = inferred;
  }
  return declared;
}

}  // namespace regraft::edits
