#pragma once

#include <onnx/onnx_pb.h>

namespace regraft::onnx_io {

// Functions that each call the next twice make a small file stand for a huge graph. Throws an Error if inlining the
// calls among these nodes, which may use the model's functions, would go beyond the limits or never end.
void limit_expansion(const onnx::ModelProto& model, const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes);

}  // namespace regraft::onnx_io
