#include "regraft/io/onnx/strip.h"

#include <algorithm>

#include "regraft/io/onnx/notes.h"

namespace regraft::onnx_io {
namespace {

template <class Proto>
void clear_notes(Proto& proto) {
  proto.clear_doc_string();
  proto.clear_metadata_props();
}

// For a function or a graph.
template <class Proto>
void clear_notes_within(Proto& proto) {
  clear_notes(proto);
  for (onnx::ValueInfoProto& info : *proto.mutable_value_info()) clear_notes(info);
  for (onnx::NodeProto& node : *proto.mutable_node()) {
    clear_notes(node);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      attribute.clear_doc_string();
      if (attribute.has_g()) clear_notes_within(*attribute.mutable_g());
    }
  }
}

}  // namespace

void strip_notes(Metadata& metadata) {
  std::erase_if(metadata, [](const auto& entry) {
    const std::string& name = entry.first;
    return name == key::kDoc || name == key::kTensorRest || name.starts_with(key::kProperty) ||
           name.starts_with(key::kAttributeDoc);
  });
}

void strip_model_notes(Metadata& metadata) {
  onnx::ModelProto rest;
  restore_rest(metadata, rest);
  for (onnx::FunctionProto& function : *rest.mutable_functions()) clear_notes_within(function);
  constexpr std::string_view kKeys[] = {key::kProducer, key::kProducerVersion, key::kDomain, key::kModelVersion,
                                        key::kRest};
  std::erase_if(metadata, [&](const auto& entry) { return std::ranges::contains(kKeys, entry.first); });
  strip_notes(metadata);
  keep_rest(rest, metadata);
}

}  // namespace regraft::onnx_io
