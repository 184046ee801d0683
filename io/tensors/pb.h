#pragma once

#include "regraft/io/tensors/files.h"

// ONNX's TensorProto, SequenceProto and OptionalProto, as files.
namespace regraft {

// Throws an Error that names the cause.
NamedData parse_pb(std::string_view bytes, const Type& expects);
std::string to_pb(const NamedData& value);

}  // namespace regraft
