#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include <onnx/onnx_pb.h>

#include "regraft/core/mapped_file.h"
#include "regraft/io/rope.h"

// Protobuf's encoding, for the outer messages, so that weights are neither parsed nor copied.
namespace regraft::onnx_io {

using Message = google::protobuf::Message;

// Tensors of up to this many bytes are held in memory, and are never external.
inline constexpr size_t kLargestOwned = 1024;
// Protobuf's limits.
inline constexpr uint64_t kLargestMessage = 0x7fffffff;
inline constexpr int kDeepestMessage = 100;

// The data of each large tensor in the graph is left in the file. Such a tensor gets external_data entries for its
// offset and length, and this key in place of a location.
inline constexpr std::string_view kInModelFile = "in_model_file";
// With TensorsOnly, parts that cannot hold a tensor may be left out.
enum class Detail { Everything, TensorsOnly };
void skim(const MappedFile& file, onnx::ModelProto& model, Detail detail = Detail::Everything);

void add_entry(google::protobuf::RepeatedPtrField<onnx::StringStringEntryProto>& entries, std::string_view key,
               std::string value);

// The message, and then those within it at any depth.
void for_each_message(Message& message, const std::function<void(Message&)>& visit);

// The fields of `message`, as fields of the message that the rope holds.
void append_fields(Rope& rope, const Message& message);
// One length-delimited field.
void append_field(Rope& rope, int number, const Message& message);
void append_field(Rope& rope, int number, Rope&& contents);

}  // namespace regraft::onnx_io
