#include "regraft/passes/batching/steps.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/passes/building.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {

int64_t Steps::rank() const {
  require(value->rank(), "a rank is unknown");
  return static_cast<int64_t>(*value->rank()) - axis.has_value();
}

int64_t Steps::outer_axis(int64_t step_axis) const {
  step_axis = normalize_axis(step_axis, rank());
  return step_axis + (axis && step_axis >= *axis);
}

Node& StepBuilder::add_node(Name op, const Values& operands, Attributes attributes, size_t output_count) const {
  Node& node = patch_.add_node(op, operands, std::move(attributes), output_count);
  if (const Objection objection = patch_.target().objection(node)) throw Error(*objection);
  return node;
}

Steps StepBuilder::with_time_at(const Steps& steps, int64_t axis) const {
  return {transpose(patch_, steps.value, moving_axis(steps.rank() + 1, *steps.axis, axis)), axis, steps.reverse};
}

Steps StepBuilder::with_direction(const Steps& steps, bool reverse) const {
  if (!steps.axis || steps.reverse == reverse) return steps;
  Value* flipped = passes::reverse(patch_, steps.value, *steps.axis);
  require(!patch_.target().objection(*flipped->producer()), "the target cannot reverse an axis");
  return {flipped, steps.axis, reverse};
}

Steps StepBuilder::transposed(const Steps& steps, const Ints& perm) const {
  Ints outer;
  for (const int64_t axis : perm) outer.push_back(steps.outer_axis(axis));
  if (steps.axis) outer.insert(outer.begin() + *steps.axis, *steps.axis);
  return {transpose(patch_, steps.value, outer), steps.axis, steps.reverse};
}

Steps StepBuilder::unsqueezed(const Steps& steps, int64_t step_axis) const {
  Steps result = steps;
  const bool is_after_time = steps.axis && step_axis >= *steps.axis;
  result.value = add("Unsqueeze", {steps.value, patch_.list({step_axis + is_after_time})});
  if (steps.axis && !is_after_time) ++*result.axis;
  return result;
}

Steps StepBuilder::squeezed(const Steps& steps, int64_t step_axis) const {
  Steps result = steps;
  const int64_t axis = steps.outer_axis(step_axis);
  result.value = add("Squeeze", {steps.value, patch_.list({axis})});
  if (steps.axis && axis < *steps.axis) --*result.axis;
  return result;
}

Value* StepBuilder::aligned(const Steps& steps, int64_t rank, int64_t axis) const {
  const int64_t own_axis = axis - (rank - steps.rank());
  if (!steps.axis) {
    const auto ahead_of_time = std::span(*steps.value->shape()).first(std::max<int64_t>(own_axis, 0));
    return product(ahead_of_time) == 1 ? steps.value : unsqueezed(steps, own_axis).value;
  }
  Steps result = with_time_at(steps, std::max<int64_t>(own_axis, 0));
  for (int64_t missing = -own_axis; missing > 0; --missing) result = unsqueezed(result, 0);
  return result.value;
}

Steps StepBuilder::repeated(const Steps& invariant, int64_t axis, Value* length) const {
  Values sizes{as_vector(patch_, length)};
  if (axis < invariant.rank()) sizes.push_back(patch_.list(Ints(invariant.rank() - axis, 1)));
  return {add("Expand", {unsqueezed(invariant, axis).value, add("Concat", sizes, {{"axis", int64_t{0}}})}), axis};
}

Value* StepBuilder::reshaped(Value* value, const Shape& to, const Steps& like) const {
  if (Value* result = reshape_statically(patch_, value, to)) return result;
  const Dim& length = (*like.value->shape())[*like.axis];
  Values sizes;
  std::vector<size_t> doubtful;
  for (const Dim& size : to) {
    sizes.push_back(find_size(patch_, size, {like.value, value}));
    if (!sizes.back() || (size.range().min < 1 && !(has_steps_ && size == length))) {
      doubtful.push_back(sizes.size() - 1);
    }
  }
  const auto target = [&] { return add("Concat", sizes, {{"axis", int64_t{0}}}); };
  if (!std::ranges::contains(sizes, nullptr)) {
    Value* result = patch_.add("Reshape", {value, target()}, {{"allowzero", int64_t{1}}});
    if (!patch_.target().objection(*result->producer())) return result;
  }
  // A 0 would copy a size, and a -1 cannot be worked out beside one.
  require(doubtful.size() <= 1, "no Reshape is right for every size");
  for (const size_t axis : doubtful) sizes[axis] = patch_.list({-1});
  return add("Reshape", {value, target()});
}

Value* find_size(Patch& patch, const Dim& size, const Values& sources) {
  if (size.constant()) return patch.list({*size.constant()});
  for (Value* source : sources) {
    if (!source || !source->shape()) continue;
    const Shape& shape = *source->shape();
    const auto read = [&](int64_t axis) { return as_vector(patch, size_of(patch, source, axis)); };
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == size) return read(axis);
      if (axis > 0 && shape[axis - 1] * shape[axis] == size) return patch.add("Mul", {read(axis - 1), read(axis)});
    }
  }
  return nullptr;
}

}  // namespace regraft::passes
