#pragma once

#include <functional>

#include <onnx/onnx_pb.h>

#include "regraft/core/attributes.h"

// Types, tensors and attributes as ONNX's messages. This header is heavy and is not part of the API: it is for the
// files that talk to libonnx. Each from_proto throws an Error on a malformed message.
namespace regraft {

// A dimension with a negative size or an empty name is unknown. Denotations and opaque types are not kept.
Type from_proto(const onnx::TypeProto& proto);

// Sizes become values. `name_of_dim` names any other dimension, or returns "" to leave it blank.
using DimNamer = std::function<std::string(const Dim&)>;
void to_proto(const Type& type, onnx::TypeProto& proto, const DimNamer& name_of_dim);
// Only named symbols keep a name.
void to_proto(const Type& type, onnx::TypeProto& proto);

// The data must be in the message itself, in raw_data or in the typed fields.
Tensor from_proto(const onnx::TensorProto& proto);
void to_proto(const Tensor& tensor, onnx::TensorProto& proto);

// Kinds that Attribute lacks (graphs, sparse tensors, lists of tensors or types, references) become Encoded: the
// serialized message.
Attribute from_proto(const onnx::AttributeProto& proto);
void to_proto(Name name, const Attribute& attribute, onnx::AttributeProto& proto);

}  // namespace regraft
