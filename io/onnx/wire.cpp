#include "regraft/io/onnx/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "regraft/core/error.h"

namespace regraft::onnx_io {
namespace {

namespace pb = google::protobuf;
using Wire = pb::internal::WireFormatLite;
using onnx::TensorProto;

constexpr std::string_view kMalformed = "it is not an ONNX model, or it is damaged";
constexpr std::string_view kTooDeep = "its graphs are nested too deeply";

struct Field {
  int number = 0;
  // Empty unless the field is length-delimited.
  std::string_view payload;
  // With its tag.
  std::string_view whole;
};

Field first_field(std::string_view bytes, bool is_outermost) {
  pb::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
  const uint32_t tag = stream.ReadTag();
  Field field{Wire::GetTagFieldNumber(tag)};
  if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
    require(Wire::SkipField(&stream, tag), "{}", kMalformed);
    field.whole = bytes.substr(0, stream.CurrentPosition());
    return field;
  }
  uint32_t length = 0;
  require(stream.ReadVarint32(&length), "{}", kMalformed);
  field.payload = bytes.substr(stream.CurrentPosition(), length);
  if (field.payload.size() < length) {
    require(is_outermost && field.number == onnx::ModelProto::kGraphFieldNumber, "{}", kMalformed);
    fail("the file is truncated: at least {} bytes are missing", length - field.payload.size());
  }
  field.whole = bytes.substr(0, stream.CurrentPosition() + field.payload.size());
  return field;
}

void merge_plain(std::string_view bytes, Message& message) {
  if (bytes.empty() || message.MergeFromString(bytes)) return;
  // Protobuf does not say why it has failed.
  pb::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(10 * kDeepestMessage);
  fail("{}", message.MergeFromCodedStream(&stream) && stream.ConsumedEntireMessage() ? kTooDeep : kMalformed);
}

class Skimmer {
 public:
  Skimmer(const MappedFile& file, Detail detail) : file_(file), detail_(detail) {}

  // Only these fields lead to weights. All others go to the generated parser, in runs.
  template <class Proto>
  void merge(std::string_view bytes, Proto& proto) {
    require(++depth_ <= kDeepestMessage, "{}", kTooDeep);
    std::string_view run = bytes;
    for (std::string_view rest = bytes; !rest.empty();) {
      const Field field = first_field(rest, depth_ == 1);
      rest.remove_prefix(field.whole.size());
      const bool is_skipped = detail_ == Detail::TensorsOnly && holds_no_tensor(proto, field.number);
      if (!is_skipped && (field.payload.size() <= kLargestOwned || !leads_to_weights(proto, field.number))) continue;
      merge_plain(run.substr(0, run.size() - rest.size() - field.whole.size()), proto);
      if (!is_skipped) enter(proto, field);
      run = rest;
    }
    merge_plain(run, proto);
    --depth_;
  }

 private:
  static bool holds_no_tensor(const Message& /*message*/, int /*number*/) { return false; }
  static bool holds_no_tensor(const onnx::NodeProto& node, int number) { return number != node.kAttributeFieldNumber; }
  static bool holds_no_tensor(const onnx::GraphProto& graph, int number) {
    return number == graph.kValueInfoFieldNumber;
  }

  static bool leads_to_weights(const onnx::ModelProto& model, int number) { return number == model.kGraphFieldNumber; }
  void enter(onnx::ModelProto& model, const Field& field) { merge(field.payload, *model.mutable_graph()); }

  static bool leads_to_weights(const onnx::GraphProto& graph, int number) {
    return number == graph.kNodeFieldNumber || number == graph.kInitializerFieldNumber;
  }
  void enter(onnx::GraphProto& graph, const Field& field) {
    if (field.number == graph.kInitializerFieldNumber) return merge_tensor(field.payload, *graph.add_initializer());
    merge(field.payload, *graph.add_node());
  }

  static bool leads_to_weights(const onnx::NodeProto& node, int number) { return number == node.kAttributeFieldNumber; }
  void enter(onnx::NodeProto& node, const Field& field) { merge(field.payload, *node.add_attribute()); }

  static bool leads_to_weights(const onnx::AttributeProto& attribute, int number) {
    return number == attribute.kTFieldNumber || number == attribute.kGFieldNumber;
  }
  void enter(onnx::AttributeProto& attribute, const Field& field) {
    if (field.number == attribute.kTFieldNumber) return merge_tensor(field.payload, *attribute.mutable_t());
    merge(field.payload, *attribute.mutable_g());
  }

  // Packed floats and doubles are laid out just as raw data is.
  static bool leads_to_weights(const TensorProto& tensor, int number) {
    return number == tensor.kRawDataFieldNumber || number == tensor.kFloatDataFieldNumber ||
           number == tensor.kDoubleDataFieldNumber;
  }
  void enter(TensorProto& /*tensor*/, const Field& field) { data_.push_back(field); }

  static bool holds_all_data(const Field& field, const TensorProto& tensor) {
    if (tensor.has_raw_data() || tensor.float_data_size() > 0 || tensor.double_data_size() > 0) return false;
    if (tensor.data_location() == TensorProto::EXTERNAL) return false;
    if (field.number == tensor.kRawDataFieldNumber) return tensor.data_type() != TensorProto::STRING;
    return tensor.data_type() == (field.number == tensor.kFloatDataFieldNumber ? tensor.FLOAT : tensor.DOUBLE);
  }

  void merge_tensor(std::string_view bytes, TensorProto& tensor) {
    data_.clear();
    merge(bytes, tensor);
    if (data_.empty()) return;
    if (data_.size() > 1 || !holds_all_data(data_[0], tensor)) {
      tensor.Clear();
      return merge_plain(bytes, tensor);
    }
    // The headers between the weights would otherwise make most of the file resident.
    constexpr ptrdiff_t kMostResident = 8 << 20;
    const ptrdiff_t offset = data_[0].payload.data() - file_.bytes().data();
    if (offset - released_at_ > kMostResident) {
      file_.release();
      released_at_ = offset;
    }
    auto& entries = *tensor.mutable_external_data();
    entries.Clear();
    add_entry(entries, kInModelFile, "");
    add_entry(entries, "offset", std::to_string(offset));
    add_entry(entries, "length", std::to_string(data_[0].payload.size()));
  }

  const MappedFile& file_;
  ptrdiff_t released_at_ = 0;
  Detail detail_;
  int depth_ = 0;
  // Of the tensor at hand.
  std::vector<Field> data_;
};

void append_header(Rope& rope, int number, uint64_t length) {
  using Stream = pb::io::CodedOutputStream;
  uint8_t header[16];
  uint8_t* end = Stream::WriteTagToArray(Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED), header);
  end = Stream::WriteVarint64ToArray(length, end);
  rope.append(std::string_view(reinterpret_cast<char*>(header), end - header));
}

std::string serialized(const Message& message) {
  std::string bytes;
  require(message.SerializeToString(&bytes), "a part of the model that cannot be external is over 2 GB");
  return bytes;
}

}  // namespace

void skim(const MappedFile& file, onnx::ModelProto& model, Detail detail) {
  require(file.size() <= kLargestMessage, "an ONNX file cannot be over 2 GB; its weights must be external data");
  Skimmer(file, detail).merge(file.bytes(), model);
  file.release();
  require(model.has_graph(), "{}: it has no graph", kMalformed);
}

void add_entry(pb::RepeatedPtrField<onnx::StringStringEntryProto>& entries, std::string_view key, std::string value) {
  onnx::StringStringEntryProto& entry = *entries.Add();
  entry.set_key(key);
  entry.set_value(std::move(value));
}

void for_each_message(Message& message, const std::function<void(Message&)>& visit) {
  visit(message);
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (!field->message_type()) continue;
    if (!field->is_repeated()) {
      for_each_message(*reflection.MutableMessage(&message, field), visit);
      continue;
    }
    for (int k = 0; k < reflection.FieldSize(message, field); ++k) {
      for_each_message(*reflection.MutableRepeatedMessage(&message, field, k), visit);
    }
  }
}

void append_fields(Rope& rope, const Message& message) { rope.append(serialized(message)); }

void append_field(Rope& rope, int number, const Message& message) {
  const std::string bytes = serialized(message);
  append_header(rope, number, bytes.size());
  rope.append(bytes);
}

void append_field(Rope& rope, int number, Rope&& contents) {
  append_header(rope, number, contents.size());
  rope.append(std::move(contents));
}

}  // namespace regraft::onnx_io
