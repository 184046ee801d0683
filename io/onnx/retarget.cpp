#include "regraft/io/onnx/retarget.h"

#include "regraft/core/error.h"
#include "regraft/io/onnx/opsets.h"

namespace regraft::onnx_io {

void set_opset(Model& model, int64_t opset) {
  constexpr int64_t kOldest = 7;
  if (opset < kOldest || opset > newest_opset(""))
    throw UsageError(str("there is no opset {} to write: choose from {} to {}", opset, kOldest, newest_opset("")));
  model.opsets[""] = opset;
}

}  // namespace regraft::onnx_io
