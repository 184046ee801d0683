#pragma once

#include <span>

#include "regraft/core/tensor.h"

// Tensors made from others. A large result is deferred: it holds its sources, and is computed only when it is read.
// Each function checks its arguments at once, and throws an Error if they do not fit.
namespace regraft {

// For every element type.
Tensor transposed(const Tensor& tensor, const Ints& perm);
Tensor concatenated(std::span<const Tensor> parts, int64_t axis);

// Each slice along `axis` times its factor, for f16, bf16, f32 and f64.
Tensor scaled(const Tensor& tensor, std::span<const double> factors, int64_t axis);

}  // namespace regraft
