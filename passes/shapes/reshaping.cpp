#include "regraft/passes/shapes/reshaping.h"

#include <algorithm>

#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/transpose.h"

namespace regraft::passes {
namespace {

// The axes of `longer` whose removal leaves `shorter`, if all have size 1.
std::optional<Ints> extra_unit_axes(const Shape& longer, const Shape& shorter) {
  Ints axes;
  auto next = shorter.begin();
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (next != shorter.end() && *next == longer[axis]) {
      ++next;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return next == shorter.end() ? std::optional(axes) : std::nullopt;
}

}  // namespace

bool only_reshapes(const Node& node) {
  if (node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Unsqueeze")) return true;
  if (!node.is("Transpose") || !node.operand(0)->shape()) return false;
  auto perm = permutation_of(node);
  if (!perm) return false;
  std::erase_if(*perm, [&](int64_t axis) { return (*node.operand(0)->shape())[axis] == 1; });
  return std::ranges::is_sorted(*perm);
}

bool may_infer_beside_zero(const Node& reshape) {
  if (reshape.attribute<int64_t>("allowzero") == 0) return false;
  const auto& from = reshape.operand(0)->shape();
  if (from && product(*from).range().min > 0) return false;
  const auto target = known_dims(reshape.operand(1));
  if (!target) return true;
  const auto& to = reshape.output()->shape();
  for (size_t open = 0; open < target->size(); ++open) {
    const Dim& entry = (*target)[open];
    if (!entry.range().contains(-1) || (to && (*to)[open] == entry)) continue;
    const auto is_other_zero = [&](const Dim& other) { return &other != &entry && other.range().contains(0); };
    if (std::ranges::any_of(*target, is_other_zero)) return true;
  }
  return false;
}

std::optional<Ints> constant_target(const Shape& from, const Shape& to) {
  Ints target;
  bool rest_may_be_empty = false;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (const int64_t size = to[axis].constant().value_or(0); size > 0) {
      target.push_back(size);
    } else if (axis < from.size() && to[axis] == from[axis]) {
      target.push_back(0);
      rest_may_be_empty |= to[axis].range().min < 1;
    } else {
      target.push_back(-1);
    }
  }
  // Nothing can be inferred from 0 / 0.
  const auto inferred = std::ranges::count(target, -1);
  if (inferred > 1 || (inferred == 1 && rest_may_be_empty)) return std::nullopt;
  return target;
}

Value* reshape_statically(Patch& patch, Value* value, const Shape& to) {
  const auto& from = value->shape();
  if (from == to) return value;
  if (from) {
    if (const auto axes = extra_unit_axes(*from, to)) return patch.add("Squeeze", {value, patch.list(*axes)});
    if (const auto axes = extra_unit_axes(to, *from)) return patch.add("Unsqueeze", {value, patch.list(*axes)});
  }
  const auto target = constant_target(from.value_or(Shape()), to);
  if (target) return patch.add("Reshape", {value, patch.list(*target)});
  for (int64_t axis = 1; from && to.size() == 2 && axis < std::ssize(*from); ++axis) {
    if (product(std::span(*from).first(axis)) == to[0] && product(std::span(*from).subspan(axis)) == to[1]) {
      return patch.add("Flatten", {value}, {{"axis", axis}});
    }
  }
  return nullptr;
}

Value* stack_by_reshaping(Patch& patch, const Values& items, int64_t axis) {
  std::optional<Shape> shape = items[0]->shape();
  if (!shape || std::ranges::any_of(items, [&](const Value* item) { return item->shape() != shape; })) return nullptr;
  axis = normalize_axis(axis, shape->size() + 1);
  if (axis == std::ssize(*shape)) return nullptr;
  shape->insert(shape->begin() + axis, std::ssize(items));
  return reshape_statically(patch, patch.add("Concat", items, {{"axis", axis}}), *shape);
}

}  // namespace regraft::passes
