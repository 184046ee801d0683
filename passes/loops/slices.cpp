// A body that picks its own step out of an invariant gets it through a slice port instead.
#include <numeric>

#include "regraft/core/control_flow.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/loops/family.h"
#include "regraft/passes/loops/positions.h"

namespace regraft::passes {
namespace {

// What the loop is given for a value of its body that is the same on every trip, or null.
Value* given_as(Patch& patch, Node& loop, Value* value) {
  if (value->constant()) return patch.import(loop.graph(), value);
  return !value->producer() && value->port()->role() == Role::Invariant ? value->port()->input() : nullptr;
}

// The cut of a Slice in a loop's body, if its start moves by a constant step.
std::optional<Cut> moving_cut_of(const Node& slice) {
  const Node* loop = slice.graph().owner();
  const auto cut = loop && loop->is("Loop") ? only_cut_of(slice) : std::nullopt;
  const auto index = cut ? affine_in(*loop, cut->start) : std::nullopt;
  return index && index->step != 0 ? cut : std::nullopt;
}

// As a vector of one element.
Value* start_of(Patch& patch, const Node& slice, const Cut& cut) {
  Value* starts = slice.operand(1);
  return known_count(starts) == 1 ? starts : pick(patch, starts, 0, patch.list({cut.entry}));
}

// A Slice clamps where a Gather fails, so the position must be known to exist.
//
//   Slice(x, [t], [t + 1])   =>   Gather(x, [t])
Outcome gather_single_step(Node& slice, Patch& patch) {
  const auto cut = moving_cut_of(slice);
  if (!cut || cut->end - cut->start != 1) return declined();
  const Node& loop = *slice.graph().owner();
  Value* whole = slice.operand(0);
  const Dim length = (*whole->shape())[cut->axis];
  if (!must_be_filled(*slice.output(), cut->axis) && !stays_within(loop, *affine_in(loop, cut->start), 0, length - 1)) {
    return declined("the position may lie beyond the end, where a Slice gives nothing");
  }
  patch.replace(slice.output(), pick(patch, whole, cut->axis, start_of(patch, slice, *cut)));
  return applied();
}

// A Gather can be done for all trips at once, where a Slice that moves cannot.
//
//   Slice(x, [2 * t], [2 * t + 2])   =>   Gather(x, [2 * t] + [0, 1])
Outcome gather_window(Node& slice, Patch& patch) {
  constexpr Interval kWidths{2, 1024};
  const auto cut = moving_cut_of(slice);
  const auto width = cut ? (cut->end - cut->start).constant() : std::nullopt;
  if (!width || !kWidths.contains(*width)) return declined();
  const Node& loop = *slice.graph().owner();
  Value* whole = slice.operand(0);
  if (source_of(whole) == whole || !always_continues(loop)) return declined();
  if (!stays_within(loop, *affine_in(loop, cut->start), 0, (*whole->shape())[cut->axis] - *width)) {
    return declined("the window may reach beyond the end, where a Slice gives less");
  }
  Ints offsets(*width);
  std::ranges::iota(offsets, 0);
  Value* start = converted(patch, start_of(patch, slice, *cut), ElementType::I64);
  patch.replace(slice.output(), pick(patch, whole, cut->axis, patch.add("Add", {start, patch.list(offsets)})));
  return applied();
}

// PyTorch finds the position of out[:, t:t+1] in a list of all positions.
//
//   Gather(Range(0, n, 1), t)   =>   t
Outcome skip_range_lookup(Node& gather, Patch& patch) {
  const Node* loop = gather.graph().owner();
  Value* position = gather.operand(1);
  if (!loop || !loop->is("Loop") || !counts_from_zero(*source_of(gather.operand(0)))) return declined();
  const auto index = affine_in(*loop, position);
  if (!index || !stays_within(*loop, *index, 0, Interval().max)) return declined("the position may be negative");
  patch.replace(gather.output(), converted(patch, position, gather.output()->element_type()));
  return applied();
}

// The steps that a Gather reads over all trips, along its axis.
struct Steps {
  Value* input;
  bool reverse = false;
};

Steps steps_read(Patch& patch, Node& loop, const Node& gather, Value* whole, int64_t axis, const Affine& index) {
  const bool reverse = index.step < 0;
  if (covers_axis(loop, index, (*whole->shape())[axis])) return {whole, reverse};
  Value* trips = trips_of(patch, loop);
  Steps steps{};
  if (lies_in_a_row(loop, index)) {
    const int64_t stride = std::abs(index.step);
    Value* begin = lowest_position(patch, loop, gather.operand(1), index, trips);
    steps = {
        patch.add("Slice", {whole, as_vector(patch, begin), as_vector(patch, advanced(patch, begin, stride, trips)),
                            patch.list({axis}), stride == 1 ? nullptr : patch.list({stride})}),
        reverse};
  } else {
    // ONNX Runtime turns a Gather by a bare Range into a Slice, which misreads a negative end.
    Value* numbers = patch.add("Range", {scalar(patch, 0), trips, scalar(patch, 1)});
    Value* start = first_position(patch, loop, gather.operand(1), index);
    steps = {pick(patch, whole, axis, advanced(patch, start, index.step, numbers))};
  }
  if (known_dim(trips) == max(known_dim(loop.operand(0)), 0)) mark_cut_to_count(*steps.input->producer());
  return steps;
}

//   Loop(n) { iteration -> i; use(Gather(xs, n - 1 - i)) }   =>   Loop(n) { slice xs -> x, reverse; use(x) }
//
// The Gather runs on every trip, so the original fails unless each position exists.
Outcome recover_slice(Node& loop, Patch& patch) {
  if (!loop.port(Role::Iteration)) return declined();
  if (trip_count(loop) == 1) return declined("a slice would hide that the loop makes one trip");
  for (Node& gather : loop.body().nodes()) {
    const auto index = gather.is("Gather") ? affine_in(loop, gather.operand(1)) : std::nullopt;
    if (!index || index->step == 0 || !gather.operand(0)->shape() || !gather.output()->is_used()) continue;
    Value* whole = given_as(patch, loop, gather.operand(0));
    if (!whole) continue;
    if (!always_continues(loop)) return declined("the condition may stop the loop before it reads every step");
    if (!slices_end_with_the_loop(loop)) return declined("the count may end the loop before its slices do");
    const int64_t axis = normalize_axis(gather.attribute<int64_t>("axis"), *whole->rank());
    const Steps steps = steps_read(patch, loop, gather, whole, axis, *index);
    Value* step = patch.add_port(loop, {Role::Slice, axis, steps.reverse}, steps.input).parameter();
    patch.replace(gather.output(), with_index_axes(patch, step, axis, *gather.operand(1)->rank()));
    return applied();
  }
  return declined();
}

}  // namespace

Pass loop_slices() {
  return {.name = "loop-slices",
          .summary = "Turn a Gather or a Slice by the trip number into a slice port",
          .after = {"loop-counts"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"gather-single-step", {"Slice"}, gather_single_step},
                                        {"gather-window", {"Slice"}, gather_window},
                                        {"skip-range-lookup", {"Gather"}, skip_range_lookup},
                                        {"recover-slice", {"Loop"}, recover_slice}};
          }};
}

}  // namespace regraft::passes
