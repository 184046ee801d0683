#pragma once

#include <vector>

#include "regraft/core/evaluate.h"

// The kernels of Concat and Split, which their twins for sequences use too.
namespace regraft::ops {

Tensor join_along(const Call& call, std::vector<Tensor> parts, int64_t axis);
// Throws an Error unless the sizes add up to the axis.
std::vector<Tensor> split_along(const Call& call, const Tensor& whole, size_t axis, const Ints& sizes);

}  // namespace regraft::ops
