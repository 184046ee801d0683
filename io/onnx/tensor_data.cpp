#include "regraft/io/onnx/tensor_data.h"

#include <algorithm>
#include <charconv>

#include <sys/resource.h>

#include "regraft/core/error.h"
#include "regraft/core/schema/proto.h"
#include "regraft/io/input_file.h"

namespace regraft::onnx_io {
namespace {

const std::string* find_entry(const onnx::TensorProto& proto, std::string_view key) {
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == key) return &entry.value();
  }
  return nullptr;
}

std::optional<uint64_t> number_entry(const onnx::TensorProto& proto, std::string_view key) {
  const std::string* text = find_entry(proto, key);
  if (!text) return std::nullopt;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), number);
  require(error == std::errc() && end == text->data() + text->size(), "its data has the {} '{}'", key, *text);
  return number;
}

// Some exporters write one file for each tensor, and each stays open.
void allow_many_open_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Tensor mapped(const TensorSource::Place& place, ElementType type, Ints shape) {
  Tensor tensor = Tensor::mapped(type, std::move(shape), place.range);
  // ONNX Runtime takes a length of 0 for none.
  const uint64_t length = place.length.value_or(0);
  require(length == 0 || length == tensor.byte_size(), "the shape needs {} bytes of data, but there are {}",
          tensor.byte_size(), length);
  return tensor;
}

}  // namespace

const File& TensorSource::open(const std::string& location) {
  constexpr size_t kManyFiles = 128;
  if (const auto known = by_location_.find(location); known != by_location_.end()) return known->second;
  if (by_real_path_.size() == kManyFiles) allow_many_open_files();
  const std::string real = locate_weights(model_->path(), location);
  if (!by_real_path_.contains(real)) by_real_path_.emplace(real, open_weights(real));
  return by_location_[location] = by_real_path_[real];
}

std::optional<TensorSource::Place> TensorSource::place_of(const onnx::TensorProto& proto) {
  const bool is_external = proto.data_location() == onnx::TensorProto::EXTERNAL;
  if (!is_external && !find_entry(proto, kInModelFile)) return std::nullopt;
  const std::string* location = find_entry(proto, "location");
  require(!is_external || location, "its external data has no location");
  return Place{{is_external ? open(*location) : model_, number_entry(proto, "offset").value_or(0)},
               number_entry(proto, "length")};
}

Tensor TensorSource::load(const onnx::TensorProto& proto) {
  const auto place = place_of(proto);
  if (!place) return from_proto(proto);
  const Tensor tensor =
      mapped(*place, static_cast<ElementType>(proto.data_type()), {proto.dims().begin(), proto.dims().end()});
  return tensor.byte_size() <= kLargestOwned ? tensor.materialized() : tensor;
}

void TensorSource::embed(Message& message) {
  for_each_message(message, [&](Message& inner) {
    auto* proto = google::protobuf::DynamicCastMessage<onnx::TensorProto>(&inner);
    const auto place = proto ? place_of(*proto) : std::nullopt;
    if (!place) return;
    const uint64_t rest_of_file = place->range.file->size() - std::min(place->range.offset, place->range.file->size());
    const Tensor data = is_known(static_cast<ElementType>(proto->data_type()))
                            ? load(*proto)
                            : mapped(*place, ElementType::U8, Ints(1, place->length.value_or(rest_of_file)));
    proto->mutable_raw_data()->resize(data.byte_size());
    data.read(std::as_writable_bytes(std::span(*proto->mutable_raw_data())));
    proto->clear_external_data();
    proto->clear_data_location();
  });
}

std::vector<File> TensorSource::data_files() const {
  std::vector<File> files;
  files.reserve(by_real_path_.size());
  for (const auto& [path, file] : by_real_path_) files.push_back(file);
  return files;
}

Rope TensorSink::store(const Tensor& tensor, onnx::TensorProto proto) {
  Rope message;
  if (tensor.type() == ElementType::String || tensor.byte_size() <= kLargestOwned) {
    to_proto(tensor, proto);
    append_fields(message, proto);
    return message;
  }
  proto.set_data_type(static_cast<int32_t>(tensor.type()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  if (location_.empty()) {
    Rope data;
    data.append(tensor);
    append_fields(message, proto);
    append_field(message, proto.kRawDataFieldNumber, std::move(data));
    return message;
  }
  // Runtimes map whole pages, and vector instructions want whole cache lines.
  constexpr uint64_t kPage = 4096;
  constexpr uint64_t kCacheLine = 64;
  external_.pad(tensor.byte_size() >= 16 * kPage ? kPage : kCacheLine);
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  add_entry(*proto.mutable_external_data(), "location", location_);
  add_entry(*proto.mutable_external_data(), "offset", std::to_string(external_.size()));
  add_entry(*proto.mutable_external_data(), "length", std::to_string(tensor.byte_size()));
  external_.append(tensor);
  append_fields(message, proto);
  return message;
}

}  // namespace regraft::onnx_io
