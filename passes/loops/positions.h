#pragma once

#include <optional>

#include "regraft/core/patch.h"
#include "regraft/passes/loops/affine.h"

// Nodes that read one position along one axis.
namespace regraft::passes {

// What a Slice lists for the one axis that it does not take whole. Its step there is 1.
struct Cut {
  int64_t axis = 0;
  // Its place in the lists of starts and ends.
  int64_t entry = 0;
  Dim start;
  Dim end;
};

std::optional<Cut> only_cut_of(const Node& slice);
// Whether some user is sure to fail if the value is empty along the axis.
bool must_be_filled(const Value& value, int64_t axis);
// What a Gather with an index of one element gives, from that position with its axis dropped.
Value* with_index_axes(Patch& patch, Value* step, int64_t axis, size_t index_rank);

// Whether it is a Range of integers that gives 0, 1, 2 and so on.
bool counts_from_zero(const Value& value);

// The permutation that is left once the result's axis `axis` is taken out of both sides.
Ints without_axis(Ints perm, int64_t axis);

// Whether the index visits every position of an axis of this length, in either direction.
bool covers_axis(const Node& loop, const Affine& index, const Dim& length);
// Whether one forward Slice holds its positions. Negative ones count from the end, so they need not lie in a row.
bool lies_in_a_row(const Node& loop, const Affine& index);
// Where `value`, which moves as `index` says, is on trip 0, and where it is lowest if it lies in a row. As i64 scalars.
Value* first_position(Patch& patch, Node& loop, Value* value, const Affine& index);
Value* lowest_position(Patch& patch, Node& loop, Value* value, const Affine& index, Value* trips);

}  // namespace regraft::passes
