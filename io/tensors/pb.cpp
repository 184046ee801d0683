#include "regraft/io/tensors/pb.h"

#include <onnx/onnx_pb.h>
// After the header that defines its macros.
#include <onnx/onnx-data.pb.h>

#include "regraft/core/error.h"
#include "regraft/core/schema/proto.h"

namespace regraft {
namespace {

template <class Proto>
Proto parse_message(std::string_view bytes, std::string_view kind) {
  Proto proto;
  require(proto.ParseFromString(bytes), "this is not an ONNX {}", kind);
  return proto;
}

Sequence sequence_from(const onnx::SequenceProto& proto, const Type& type) {
  require(proto.elem_type() == onnx::SequenceProto::TENSOR, "this is not an ONNX sequence of tensors");
  Sequence sequence{type.item->element};
  for (const onnx::TensorProto& item : proto.tensor_values()) sequence.items.push_back(from_proto(item));
  return sequence;
}

template <class Proto>
std::string serialized(Proto& proto, const std::string& name) {
  proto.set_name(name);
  require(proto.ByteSizeLong() <= INT_MAX, "'{}' is over protobuf's limit of 2 GB; write .npz instead", name);
  return proto.SerializeAsString();
}

}  // namespace

NamedData parse_pb(std::string_view bytes, const Type& expects) {
  require(!bytes.empty(), "it is empty");
  if (expects.kind == Type::Kind::Sequence) {
    const auto proto = parse_message<onnx::SequenceProto>(bytes, "sequence");
    return {proto.name(), sequence_from(proto, expects)};
  }
  if (expects.kind == Type::Kind::Optional) {
    const auto proto = parse_message<onnx::OptionalProto>(bytes, "optional");
    if (proto.has_tensor_value()) return {proto.name(), from_proto(proto.tensor_value())};
    if (!proto.has_sequence_value()) return {proto.name()};
    require(expects.item->item, "it holds a sequence, and not a tensor");
    return {proto.name(), sequence_from(proto.sequence_value(), *expects.item)};
  }
  const auto proto = parse_message<onnx::TensorProto>(bytes, "tensor");
  require(proto.has_data_type(), "this is not an ONNX tensor");
  require(proto.data_location() != onnx::TensorProto::EXTERNAL, "its data lies in another file");
  return {proto.name(), from_proto(proto)};
}

std::string to_pb(const NamedData& value) {
  onnx::OptionalProto optional;
  if (const auto* tensor = std::get_if<Tensor>(&value.data)) {
    optional.set_elem_type(onnx::OptionalProto::TENSOR);
    to_proto(*tensor, *optional.mutable_tensor_value());
    if (!value.is_optional) return serialized(*optional.mutable_tensor_value(), value.name);
  } else if (const auto* sequence = std::get_if<Sequence>(&value.data)) {
    optional.set_elem_type(onnx::OptionalProto::SEQUENCE);
    onnx::SequenceProto& proto = *optional.mutable_sequence_value();
    proto.set_elem_type(onnx::SequenceProto::TENSOR);
    for (const Tensor& item : sequence->items) to_proto(item, *proto.add_tensor_values());
    if (!value.is_optional) return serialized(proto, value.name);
  }
  return serialized(optional, value.name);
}

}  // namespace regraft
