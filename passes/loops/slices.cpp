// A body that picks its own step out of an invariant gets it through a slice port instead.
#include "regraft/core/control_flow.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/families.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/loops/positions.h"

namespace regraft::passes {
namespace {

// What the loop is given for a value of its body that is the same on every trip, or null.
Value* given_as(Patch& patch, Node& loop, Value* value) {
  if (value->constant()) return patch.import(loop.graph(), value);
  return !value->producer() && value->port()->role() == Role::Invariant ? value->port()->input() : nullptr;
}

// A Slice clamps where a Gather fails, so the position must be known to exist.
//
//   Slice(x, [t], [t + 1])   =>   Gather(x, [t])
Outcome gather_single_step(Node& slice, Patch& patch) {
  const Node* loop = slice.graph().owner();
  const auto cut = loop && loop->is("Loop") ? only_cut_of(slice) : std::nullopt;
  const auto index = cut && cut->end - cut->start == 1 ? affine_in(*loop, cut->start) : std::nullopt;
  if (!index || index->step == 0) return declined();
  Value* whole = slice.operand(0);
  const Dim length = (*whole->shape())[cut->axis];
  if (!must_be_filled(*slice.output(), cut->axis) && !stays_within(*loop, *index, 0, length - 1)) {
    return declined("the position may lie beyond the end, where a Slice gives nothing");
  }
  Value* position = slice.operand(1);
  if (known_count(position) != 1) position = pick(patch, position, 0, patch.list({cut->entry}));
  patch.replace(slice.output(), pick(patch, whole, cut->axis, position));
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
    Value* start = first_position(patch, loop, gather.operand(1), index);
    Value* end = advanced(patch, start, index.step, trips);
    steps = {pick(patch, whole, axis, patch.add("Range", {start, end, scalar(patch, index.step)}))};
  }
  if (known_dim(trips) == max(known_dim(loop.operand(0)), 0)) mark_cut_to_count(*steps.input->producer());
  return steps;
}

//   Loop(n) { iteration -> i; use(Gather(xs, n - 1 - i)) }   =>   Loop(n) { slice xs -> x, reverse; use(x) }
//
// The Gather runs on every trip, so the original fails unless each position exists.
Outcome recover_slice(Node& loop, Patch& patch) {
  if (!loop.port(Role::Iteration)) return declined();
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
                                        {"recover-slice", {"Loop"}, recover_slice}};
          }};
}

}  // namespace regraft::passes
