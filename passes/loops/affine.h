#pragma once

#include <optional>

#include "regraft/core/patch.h"

// Integers of a loop's body that move by a constant step from trip to trip.
namespace regraft::passes {

struct Affine {
  // On trip 0. It means the same outside the loop.
  Dim start;
  int64_t step = 0;

  Dim at(const Dim& trip) const { return start + trip * step; }
};

// The only element of an integer tensor, as it would be if sums and products never wrapped.
Dim unwrapped(const Value* value);
std::optional<Affine> affine_in(const Node& loop, const Dim& element);
inline std::optional<Affine> affine_in(const Node& loop, const Value* value) {
  return affine_in(loop, unwrapped(value));
}
// Whether it lies between `low` and `high`, both included, on every trip.
bool stays_within(const Node& loop, const Affine& index, const Dim& low, const Dim& high);

// What feeds an invariant parameter, through any number of bodies. Any other value is its own source.
Value* source_of(Value* value);
// The number that a constant of one element holds.
std::optional<double> constant_number(const Value* value);

// What a value of the body holds on trip 0, computed before the loop. Throws an Error if that needs a carry, a slice
// or a node that may fail.
Value* on_first_trip(Patch& patch, Node& loop, Value* value);
// The number of trips of a loop that has no condition, as an i64 scalar.
Value* trips_of(Patch& patch, Node& loop);
// Whether its slices have just one step for each trip. Another slice may be added only then, as all have one length.
bool slices_end_with_the_loop(const Node& loop);
// A Slice or a Gather that takes one step for each trip of the count, from a body that would have failed on fewer.
// Facts cannot say that it is never cut short, so the node carries a mark.
void mark_cut_to_count(Node& cut);
bool is_cut_to_count(const Port& slice);
// A loop after which the original fails if it made no trip. The mark outlives the node that would have failed.
void mark_needs_a_trip(Node& loop);
bool needs_a_trip(const Node& loop);

// Arithmetic on integers of one element, which adds no node that would change nothing.
Value* converted(Patch& patch, Value* value, ElementType type);
Value* as_index(Patch& patch, Value* value);
Value* shifted(Patch& patch, Value* value, int64_t offset);
Value* not_below(Patch& patch, Value* value, Value* bound);
// start + step * trip, with the type and the shape of `start`.
Value* advanced(Patch& patch, Value* start, int64_t step, Value* trip);

}  // namespace regraft::passes
