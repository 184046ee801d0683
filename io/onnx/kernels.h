#pragma once

#include "regraft/core/target.h"

namespace regraft::onnx_io {

// Why ONNX Runtime has no kernel for the node on the CPU, though ONNX allows it.
Objection lacks_kernel(const Node& node, int64_t opset);

}  // namespace regraft::onnx_io
