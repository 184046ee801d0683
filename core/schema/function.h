#pragma once

#include <vector>

#include "regraft/core/evaluate.h"

namespace regraft {

// The kernel of an op that ONNX defines in terms of others. Throws Unsupported for any other op.
std::vector<Data> evaluate_function_body(const Call& call);

}  // namespace regraft
