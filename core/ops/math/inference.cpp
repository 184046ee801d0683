#include "regraft/core/ops/math/inference.h"

#include <algorithm>
#include <utility>

#include "regraft/core/error.h"
#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

std::vector<Dim> broadcast_contents(const Node& node, const Ints& shape, ElementRule rule) {
  const size_t count = node.operand_count();
  std::vector<std::optional<Walk>> walks(count);
  for (size_t k = 0; k < count; ++k) {
    const Value& operand = *node.operand(k);
    if (operand.facts.contents) walks[k] = Walk::broadcasting(*operand.type().fixed_shape(), shape);
  }
  std::vector<Dim> contents(element_count(shape));
  std::vector<Dim> elements(count, Dim::unknown());
  for (Dim& result : contents) {
    for (size_t k = 0; k < count; ++k) {
      if (walks[k]) elements[k] = (*node.operand(k)->facts.contents)[walks[k]->next()];
    }
    result = rule(node, elements);
  }
  return contents;
}

bool is_single(const Value& value) { return known_count(&value) == 1; }

}  // namespace

ElementType shared_type(const Node& node, size_t first) {
  for (size_t k = first; k < node.operand_count(); ++k) {
    const Value* operand = node.operand(k);
    if (operand && operand->element_type() != ElementType::Unknown) return operand->element_type();
  }
  return ElementType::Unknown;
}

ElementType type_attribute(const Node& node, std::string_view name, ElementType fallback) {
  const auto number = node.attributes().get_or<int64_t>(name, 0);
  require(number >= 0 && std::in_range<int32_t>(number), "'{}' is {}, which is not an element type", name, number);
  return number == 0 ? fallback : static_cast<ElementType>(number);
}

void infer_like_operand(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(operand_type(node, 0), operand_shape(node, 0));
}

void infer_broadcast(const Node& node, Facts& output, ElementType type, ElementRule rule) {
  output.type = Type::tensor(type);
  std::optional<Shape> shape = operand_shape(node, 0);
  for (size_t k = 1; shape && k < node.operand_count(); ++k) {
    const auto& other = operand_shape(node, k);
    shape = other ? std::optional(broadcast(*shape, *other)) : std::nullopt;
  }
  output.type.shape = std::move(shape);
  if (rule && has_tracked_contents(output.type)) {
    output.contents = broadcast_contents(node, *output.type.fixed_shape(), rule);
  }
}

bool provably_broadcast(std::span<const Dim> a, std::span<const Dim> b) {
  const size_t rank = std::min(a.size(), b.size());
  return std::ranges::equal(a.last(rank), b.last(rank),
                            [](const Dim& x, const Dim& y) { return x == y || x == 1 || y == 1; });
}

bool may_not_broadcast(const Node& node) {
  for (size_t k = 1; k < node.operand_count(); ++k) {
    for (size_t j = 0; j < k; ++j) {
      const Value& a = required_operand(node, j);
      const Value& b = required_operand(node, k);
      if (&a == &b || is_single(a) || is_single(b)) continue;
      if (!a.shape() || !b.shape() || !provably_broadcast(*a.shape(), *b.shape())) return true;
    }
  }
  return false;
}

Dim truncating_div(const Dim& a, const Dim& b) {
  if (b.range().min < 0) return b.range().max < 0 && (-b).range().min > 0 ? -truncating_div(a, -b) : Dim::unknown();
  if (b == 1 || provably_less_equal(0, a)) return floor_div(a, b);
  return max(floor_div(a, b), min(ceil_div(a, b), 0));
}

}  // namespace regraft::ops
