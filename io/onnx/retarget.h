#pragma once

#include <cstdint>

#include "regraft/core/model.h"

namespace regraft::onnx_io {

// Has the model written in this standard opset. Call it before the target is made: legalization then lowers what the
// opset lacks. Throws a UsageError for an opset that cannot be written.
void set_opset(Model& model, int64_t opset);

}  // namespace regraft::onnx_io
