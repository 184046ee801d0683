#pragma once

#include "regraft/core/ops/math/numbers.h"

// What the ops on quantized integers share.
namespace regraft::ops {

// Operand `index`, a scale or a zero point, ready to broadcast to a tensor of this rank: a vector runs along `axis`.
// It is zero if left out.
Array<double> load_parameter(const Call& call, size_t index, int64_t axis, size_t rank);

// An 8-bit operand less its zero point. Doubles hold these, and sums of their products, exactly.
Array<double> load_centered(const Call& call, size_t index, size_t zero_point, int64_t axis);

// Turns sums of products into the result of a QLinear op. Those have the same operands: the two factors and the result
// each have a scale and a zero point. The second factor's scales run along `axis` of the sums.
Tensor requantize(const Call& call, Array<double> sums, int64_t axis);

}  // namespace regraft::ops
