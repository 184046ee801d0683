#pragma once

#include "regraft/core/patch.h"

// Tensors that hold each of their slices several times.
namespace regraft::passes {

// The tensor whose slices along the axis, each repeated in place (a, a, b, b), give `value`. Null if there is none.
// It need only be right when none of the sizes `nonzero` is 0.
Value* source_of_repeats(Patch& patch, Value* value, int64_t axis, const Shape& nonzero);

// Where the two members of a pair lie along an axis: (a, b, a, b) or (a, a, b, b).
enum class Pairing { Halves, Neighbours };

// Whether the members of each pair are provably equal.
bool has_equal_pairs(const Value* value, int64_t axis, Pairing pairing);

}  // namespace regraft::passes
