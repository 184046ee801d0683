#include "regraft/passes/loops/comparison.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/control_flow.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

using enum ElementType;

// The same element, before it was copied or reshaped.
Value* bare(Value* value) {
  while (const Node* node = value->producer()) {
    if (!node->is("Identity") && !only_reshapes(*node)) break;
    value = node->operand(0);
  }
  return value;
}

// An integer is below 2.5 just if it is below 3, so a constant is rounded in the direction that keeps the answer.
std::optional<Side> side_of(Value* value, bool rounds_up) {
  if (is_integer(value->element_type()))
    return known_dim(value).is_unknown() ? std::nullopt : std::optional(Side{value});
  if (!is_float(value->element_type())) return std::nullopt;
  if (const auto number = constant_number(value)) {
    if (!(std::abs(*number) < 0x1p60)) return std::nullopt;
    return Side{.number = static_cast<int64_t>(rounds_up ? std::ceil(*number) : std::floor(*number))};
  }
  const Node* cast = bare(source_of(bare(value)))->produced_by("Cast");
  return cast && is_integer(cast->operand(0)->element_type()) ? side_of(cast->operand(0), rounds_up) : std::nullopt;
}

std::optional<Comparison> compare(Value* lesser, Value* greater, bool or_equal) {
  const auto low = side_of(lesser, or_equal);
  const auto high = side_of(greater, !or_equal);
  if (!low || !high || (!low->value && !high->value)) return std::nullopt;
  Comparison comparison{*low, *high, or_equal};
  const ElementType type = lesser->element_type();
  if (is_float(type)) {
    // Rounding keeps the order, so one side that is exact and short of the limit is enough.
    const Interval exact{1 - exact_integers_in(type), exact_integers_in(type) - 1};
    if (bit_width(type) < 16) return std::nullopt;
    if (!exact.contains(low->range()) && !exact.contains(high->range())) comparison.rounding = type;
  }
  return comparison;
}

// Older opsets spell a <= b as Or(Less(a, b), Equal(a, b)).
const Node* strict_half_of(const Node& either) {
  for (const size_t side : {0, 1}) {
    const Node* strict = either.operand(side)->producer();
    const Node* equal = either.operand(1 - side)->produced_by("Equal");
    if (strict && equal && std::ranges::is_permutation(strict->operands(), equal->operands())) return strict;
  }
  return nullptr;
}

}  // namespace

Dim Side::element() const { return value ? unwrapped(value) : number; }
Interval Side::range() const { return (value ? known_dim(value) : number).range(); }

Values conjuncts_of(Value* condition) {
  Values seen;
  Values conjuncts;
  for (Values pending{condition}; !pending.empty();) {
    Value* next = bare(pending.back());
    pending.pop_back();
    if (known_truth(next) == true || std::ranges::contains(seen, next)) continue;
    seen.push_back(next);
    if (const Node* both = next->produced_by("And")) {
      pending.append_range(Values{both->operand(1), both->operand(0)});
    } else {
      conjuncts.push_back(next);
    }
  }
  return conjuncts;
}

std::optional<Comparison> comparison_of(const Value& condition) {
  const Node* node = condition.producer();
  bool is_negated = false;
  for (; node && node->is("Not"); node = bare(node->operand(0))->producer()) is_negated = !is_negated;
  bool or_equal = node && (node->is("Or") || node->is("LessOrEqual") || node->is("GreaterOrEqual"));
  if (node && node->is("Or")) node = strict_half_of(*node);
  if (!node || known_count(&condition) != 1) return std::nullopt;
  bool is_less = node->is("Less") || node->is("LessOrEqual");
  if (!is_less && !node->is("Greater") && !node->is("GreaterOrEqual")) return std::nullopt;
  is_less ^= is_negated;
  or_equal ^= is_negated;
  return compare(node->operand(is_less ? 0 : 1), node->operand(is_less ? 1 : 0), or_equal);
}

int64_t exact_integers_in(ElementType type) {
  const int digits = type == F64 ? 53 : type == F32 ? 24 : type == F16 ? 11 : type == BF16 ? 8 : 0;
  return int64_t{1} << digits;
}

// It lies at the midpoint between f32(limit) and the float before, or just after, as the tie falls.
Value* first_not_below_in_f32(Patch& patch, Value* limit) {
  Value* rounded = converted(patch, limit, F32);
  Value* previous = patch.add("Mul", {rounded, patch.constant(Tensor::scalar(std::nextafter(1.0F, 0.0F)))});
  Value* sum = patch.add("Add", {converted(patch, rounded, I64), converted(patch, previous, I64)});
  Value* middle = patch.add("Div", {sum, scalar(patch, 2)});
  return patch.add("Add", {middle, converted(patch, patch.add("Less", {converted(patch, middle, F32), rounded}), I64)});
}

}  // namespace regraft::passes
