#pragma once

#include "regraft/core/evaluate.h"

// Where indices point. A gather reads there, and its twin scatter writes there.
namespace regraft::ops {

// An index counted from either end, as one counted from the front. Throws an Error if it is out of range.
int64_t normalize_index(int64_t index, int64_t size);
// Whether every index is provably in range.
bool indices_fit(const Value* indices, const Dim& size);

// Runs of `length` elements of a tensor.
struct Runs {
  Ints offsets;
  int64_t length = 1;
};

// Each index replaces one coordinate of its own position.
Runs element_runs(const Ints& shape, const Tensor& indices, int64_t axis);

// The last axis of the indices holds coordinates, which follow those of the batch axes.
Shape tuple_runs_shape(const Shape& data, const Shape& indices, int64_t batch_axes);
Runs tuple_runs(const Call& call, const Ints& shape, const Tensor& indices, int64_t batch_axes);

}  // namespace regraft::ops
