#pragma once

#include "regraft/core/patch.h"

// Small pieces of graph that many rewrites make.
namespace regraft::passes {

Value* scalar(Patch& patch, int64_t value);
// The size of one axis, as an i64 scalar.
Value* size_of(Patch& patch, Value* tensor, int64_t axis);
// The sizes of the axes from `begin` to before `end`, as an i64 vector.
Value* sizes_of(Patch& patch, Value* tensor, int64_t begin, int64_t end);
// An i64 value of one element, as a scalar and as a vector.
Value* as_scalar(Patch& patch, Value* value);
Value* as_vector(Patch& patch, Value* value);
// The lesser, and the greater, of two i64 values.
Value* least_of(Patch& patch, Value* a, Value* b);
Value* greatest_of(Patch& patch, Value* a, Value* b);

// The value itself if the permutation moves nothing.
Value* transpose(Patch& patch, Value* value, const Ints& perm);
// The permutation that takes axis `from` to `to`, and keeps the others in order.
Ints moving_axis(size_t rank, int64_t from, int64_t to);
Value* reverse(Patch& patch, Value* value, int64_t axis);
// Position `index` along the axis, which is dropped.
Value* pick(Patch& patch, Value* value, int64_t axis, Value* index);

// The loop's trip number, as a scalar in its body. The port is added if there is none.
Value* iteration_of(Patch& patch, Node& loop);

}  // namespace regraft::passes
