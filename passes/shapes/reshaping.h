#pragma once

#include <optional>

#include "regraft/core/patch.h"

namespace regraft::passes {

// Whether the node keeps its operand's elements in order and changes at most the shape.
bool only_reshapes(const Node& node);

// Whether a Reshape with `allowzero` may meet a 0 beside a -1. ONNX Runtime then leaves the zeros out of both products,
// so the result depends on the operand's other sizes, and not only on how many elements it has.
bool may_infer_beside_zero(const Node& reshape);

// A constant target that makes Reshape turn `from` into `to` for every size, empty ones included.
std::optional<Ints> constant_target(const Shape& from, const Shape& to);

// `value` with the shape `to`, which must have as many elements: the value itself, or one Squeeze, Unsqueeze, Flatten
// or Reshape with constant operands. Null if there is none.
Value* reshape_statically(Patch& patch, Value* value, const Shape& to);

// The items along a new axis, as one Concat and one reshape. Null if their shapes do not allow that.
Value* stack_by_reshaping(Patch& patch, const Values& items, int64_t axis);

}  // namespace regraft::passes
