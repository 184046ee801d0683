#pragma once

#include <cstdint>

#include "regraft/core/model.h"

// Local functions, which a Model keeps as the file encoded them. Each has opsets of its own.
namespace regraft::onnx_io {

// Replaces every call with the function's nodes.
void inline_calls(Model& model);

// A function whose ops are the same in this opset now imports it. The others are inlined.
void retarget_functions(Model& model, int64_t opset);

}  // namespace regraft::onnx_io
