#pragma once

#include "regraft/core/error.h"
#include "regraft/core/graph.h"
#include "regraft/io/onnx/vocabulary.h"
#include "regraft/io/onnx/wire.h"

// Doc strings, metadata_props and fields that regraft does not read, to and from Metadata.
namespace regraft::onnx_io {

// Keeps whatever is left in the message, so clear the fields that have been read first.
inline void keep_rest(const Message& message, Metadata& metadata, std::string_view key = key::kRest) {
  if (message.ByteSizeLong() > 0) metadata.emplace_back(key, message.SerializeAsString());
}

inline void restore_rest(const Metadata& metadata, Message& message, std::string_view key = key::kRest) {
  const std::string* bytes = find_metadata(metadata, key);
  require(!bytes || message.MergeFromString(*bytes), "the metadata '{}' is not encoded as ONNX", key);
}

// The same, with readable entries for the doc string and metadata_props. It takes their text out of the message.
template <class Proto>
void take_notes(Proto& proto, Metadata& metadata) {
  metadata.reserve(metadata.size() + proto.metadata_props_size());
  if (!proto.doc_string().empty()) metadata.emplace_back(key::kDoc, std::move(*proto.mutable_doc_string()));
  for (onnx::StringStringEntryProto& entry : *proto.mutable_metadata_props()) {
    std::string name;
    name.reserve(key::kProperty.size() + entry.key().size());
    name.append(key::kProperty).append(entry.key());
    metadata.emplace_back(std::move(name), std::move(*entry.mutable_value()));
  }
  proto.clear_doc_string();
  proto.clear_metadata_props();
  keep_rest(proto, metadata);
}

template <class Proto>
void restore_notes(const Metadata& metadata, Proto& proto) {
  for (const auto& [name, text] : metadata) {
    if (name == key::kDoc) proto.set_doc_string(text);
    if (!name.starts_with(key::kProperty)) continue;
    onnx::StringStringEntryProto& entry = *proto.add_metadata_props();
    entry.set_key(std::string_view(name).substr(key::kProperty.size()));
    entry.set_value(text);
  }
  restore_rest(metadata, proto);
}

}  // namespace regraft::onnx_io
