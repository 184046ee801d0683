#include "regraft/core/ops/structure/slice.h"

#include <algorithm>

#include "regraft/core/dim_cases.h"
#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft {
namespace ops {
namespace {

constexpr int64_t kInt32Max = std::numeric_limits<int32_t>::max();
constexpr int64_t kInt64Max = std::numeric_limits<int64_t>::max();

// A bound as counted from the front. It may still lie outside the axis.
Dim from_front(const Dim& bound, const Dim& size) {
  const int64_t longest = size.constant().value_or(kSizeRange.max);
  if (bound == size || bound.range().min >= longest) return size;
  if (bound.range().max < -longest) return -1;
  if (provably_less_equal(0, bound)) return bound;
  if (provably_less(bound, 0)) return bound + size;
  const Dim one_if_negative = -max(min(bound, 0), -1);
  return bound + size * one_if_negative;
}

// ONNX Runtime reads the largest i32 or i64 as "to the end" in either direction. Backwards, the spec gives nothing.
bool may_mean_to_the_end(const Dim& end) {
  if (end.constant()) return end == kInt32Max || end == kInt64Max;
  return end.range().max >= kInt32Max && !std::ranges::all_of(end.symbols(), &Symbol::is_size);
}

// A length is the least of the differences that clamping each bound can give, which is the form that simplifies best.
SliceAxis clamped(int64_t axis, const Dim& size, const Dim& given_start, const Dim& given_end, int64_t step) {
  require(step != 0, "a step is zero");
  const Dim start = from_front(given_start, size);
  const Dim end = given_end == kInt32Max && !size.constant() ? size : from_front(given_end, size);
  const Dim first = max(start, 0);
  const auto length = [&](const Dim& span) {
    const int64_t stride = step == -kInt64Max - 1 ? kInt64Max : std::abs(step);
    if (span.constant()) return floor_div(max(span, 0) - 1, stride) + 1;
    return ceil_div(span == size ? size : max(span, 0), std::min(stride, kSizeRange.max));
  };
  if (step < 0)
    return {axis, min(first, size - 1), length(min(min(first - end, first + 1), min(size - 1 - end, size))), step};
  if (start == 0) return {axis, 0, length(min(end, size)), step};
  return {axis, min(first, size), length(min(min(end - start, end), min(size - start, size))), step};
}

struct Bounds {
  std::vector<Dim> starts;
  std::vector<Dim> ends;
  Ints axes;
  Ints steps;
};

std::vector<SliceAxis> resolve(const Shape& input, const Bounds& bounds) {
  require(!input.empty(), "a scalar cannot be sliced");
  const Ints axes = normalize_axes(bounds.axes, input.size());
  require(
      bounds.starts.size() == axes.size() && bounds.ends.size() == axes.size() && bounds.steps.size() == axes.size(),
      "the starts, ends, axes and steps differ in length");
  std::vector<SliceAxis> sliced;
  sliced.reserve(axes.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    sliced.push_back(clamped(axes[k], input[axes[k]], bounds.starts[k], bounds.ends[k], bounds.steps[k]));
  }
  return sliced;
}

std::optional<Ints> listed_axes(const Node& slice) {
  if (slice.operand(3)) return known_ints(slice.operand(3));
  const auto starts = known_dims(slice.operand(1));
  return starts ? std::optional(identity_permutation(starts->size())) : std::nullopt;
}

std::optional<std::vector<SliceAxis>> inferred_axes(const Node& slice) {
  const auto& input = required_operand(slice, 0).shape();
  const auto axes = listed_axes(slice);
  if (!input || !axes) return std::nullopt;
  const auto steps = slice.operand(4) ? known_ints(slice.operand(4)) : Ints(axes->size(), 1);
  if (!steps) return std::nullopt;
  const auto bounds_in = [&](size_t operand) {
    return known_dims(slice.operand(operand)).value_or(unknown_sizes(axes->size()));
  };
  const Bounds bounds{bounds_in(1), bounds_in(2), *axes, *steps};
  std::vector<SliceAxis> sliced = resolve(*input, bounds);
  for (size_t k = 0; k < sliced.size(); ++k) {
    const Dim& size = (*input)[sliced[k].axis];
    for (Dim* part : {&sliced[k].start, &sliced[k].length}) *part = simplified_by_cases(*part, size);
    if (sliced[k].step < 0 && may_mean_to_the_end(bounds.ends[k])) sliced[k].length = Dim::unknown();
  }
  return sliced;
}

void infer_slice(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  if (!input) return;
  Shape& shape = out[0].type.shape.emplace(*input);
  if (const auto sliced = inferred_axes(node)) {
    for (const SliceAxis& one : *sliced) shape[one.axis] = one.length;
    return trace_contents(node, out);
  }
  const Ints axes = listed_axes(node).value_or(identity_permutation(shape.size()));
  for (const int64_t axis : normalize_axes(axes, shape.size())) shape[axis] = Dim::unknown();
}

Bounds given_bounds(const Call& call) {
  Bounds bounds{to_shape(list_operand(call, 1)), to_shape(list_operand(call, 2))};
  bounds.axes = call.has(3) ? list_operand(call, 3) : identity_permutation(bounds.starts.size());
  bounds.steps = call.has(4) ? list_operand(call, 4) : Ints(bounds.starts.size(), 1);
  for (size_t k = 0; k < std::min(bounds.ends.size(), bounds.steps.size()); ++k) {
    if (bounds.steps[k] >= 0 || !may_mean_to_the_end(bounds.ends[k])) continue;
    call.not_portable("a backward slice to the largest integer");
    bounds.ends[k] = -kInt64Max;
  }
  return bounds;
}

std::vector<Data> run_slice(const Call& call) {
  const Tensor& data = call.tensor(0);
  Ints shape = data.shape();
  View view{0, strides_of(shape)};
  bool keeps_order = true;
  for (const auto& [axis, start, length, step] : resolve(shape_of(data), given_bounds(call))) {
    require(start.constant() && length.constant(), "the operand is too large");
    shape[axis] = *length.constant();
    view.offset += *start.constant() * view.strides[axis];
    view.strides[axis] *= shape[axis] > 1 ? step : 0;
    keeps_order &= step > 0;
  }
  if (keeps_order && shape == data.shape()) return {data};
  return {block_of(call, Source(data, element_count(shape)), shape, view)};
}

bool slice_can_fail(const Node& node) {
  for (size_t k = 1; k < node.operand_count(); ++k) {
    const Value* list = node.operand(k);
    if (list && (list->rank() != 1 || !known_count(list))) return true;
  }
  return !inferred_axes(node);
}

}  // namespace

void add_slice_op(Definitions& all) { all.push_back({"Slice", infer_slice, run_slice, slice_can_fail}); }

}  // namespace ops

std::optional<std::vector<SliceAxis>> slice_axes(const Node& slice) {
  try {
    return ops::inferred_axes(slice);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace regraft
