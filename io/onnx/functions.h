#pragma once

#include <cstdint>

#include "regraft/core/model.h"

// Local functions, which a Model keeps as the file encoded them. Each has opsets of its own.
namespace regraft::onnx_io {

// Replaces every call with the function's nodes.
void inline_calls(Model& model);

// The same, for passes to see into. If that cannot be done, or training may need them, the functions stay.
void open_functions(Model& model);

// Drops the import of each domain that no node uses, unless a function or a training graph may.
void drop_unused_imports(Model& model);

// A function whose ops are the same in this opset now imports it. The others are inlined.
void retarget_functions(Model& model, int64_t opset);

}  // namespace regraft::onnx_io
