#pragma once

#include <string>
#include <string_view>

#include "regraft/core/graph.h"

// How a Model holds what an ONNX file says beyond the computation.
namespace regraft::onnx_io {

// Keys of Metadata.
namespace key {

inline constexpr std::string_view kIrVersion = "onnx.ir_version";
inline constexpr std::string_view kProducer = "onnx.producer_name";
inline constexpr std::string_view kProducerVersion = "onnx.producer_version";
inline constexpr std::string_view kModelVersion = "onnx.model_version";
// Of a model; and of a node, if its op's name cannot tell.
inline constexpr std::string_view kDomain = "onnx.domain";
inline constexpr std::string_view kExternalData = "onnx.external_data";

inline constexpr std::string_view kDoc = "onnx.doc";
// Followed by the key of an entry of metadata_props.
inline constexpr std::string_view kProperty = "onnx.prop.";
// Followed by the name of an attribute.
inline constexpr std::string_view kAttributeDoc = "onnx.attribute_doc.";
// The serialized fields of a message that have no other place.
inline constexpr std::string_view kRest = "onnx.rest";
// The same for a constant's TensorProto.
inline constexpr std::string_view kTensorRest = "onnx.tensor_rest";

// A serialized TypeProto that says more than the declared Type.
inline constexpr std::string_view kType = "onnx.type";
// On a port's output: the type that the body declared for its result, where that says more than the facts.
inline constexpr std::string_view kResultType = "onnx.result_type";
// The value has an entry in value_info.
inline constexpr std::string_view kValueInfo = "onnx.value_info";
// The constant was a node, not an initializer.
inline constexpr std::string_view kConstantNode = "onnx.constant_node";
// The file had the node so, though its opset cannot be proved to allow that. It is written back unchanged.
inline constexpr std::string_view kAsRead = "onnx.as_read";
// The body is one of a list of graphs.
inline constexpr std::string_view kListed = "onnx.listed";

}  // namespace key

// The prefix of an op that is carried through untouched, though its domain is one that libonnx knows.
inline constexpr std::string_view kOpaquePrefix = "ai.onnx::";
// Of regraft's own ops, this one has no other spelling, and so is written in a domain of regraft's.
inline constexpr std::string_view kHashOp = "CryptoHash";
inline constexpr std::string_view kOwnDomain = "regraft";
// An initializer that is no constant: it is sparse, is of an unknown type, or is updated by training.
inline constexpr std::string_view kInitializerOp = "onnx.file::Initializer";
// Keeps its operands alive under its `names`, by which annotations or training graphs refer to them.
inline constexpr std::string_view kKeepOp = "onnx.file::Keep";

inline bool has(const Metadata& metadata, std::string_view key) { return find_metadata(metadata, key) != nullptr; }
inline void mark(Metadata& metadata, std::string_view key) {
  if (!has(metadata, key)) metadata.emplace_back(key, "");
}
inline void unmark(Metadata& metadata, std::string_view key) {
  std::erase_if(metadata, [&](const auto& entry) { return entry.first == key; });
}

}  // namespace regraft::onnx_io
