#pragma once

#include <vector>

#include "regraft/core/evaluate.h"

namespace regraft::ops {

// Dropout in training mode: the result, and the mask.
std::vector<Data> drop_out(const Call& call, double ratio);

}  // namespace regraft::ops
