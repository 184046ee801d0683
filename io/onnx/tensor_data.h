#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "regraft/io/onnx/onnx.h"
#include "regraft/io/onnx/wire.h"

// Where tensors' data lies: in their messages, elsewhere in the model's file, or in external files.
namespace regraft::onnx_io {

class TensorSource {
 public:
  explicit TensorSource(File model) : model_(std::move(model)) {}

  // Large data stays mapped.
  Tensor load(const onnx::TensorProto& proto);
  // Brings the data of every tensor within the message into it, for a message that is kept in its encoding.
  void embed(Message& message);

  // Nothing for a tensor whose message holds its data.
  struct Place {
    FileRange range;
    std::optional<uint64_t> length;
  };
  std::optional<Place> place_of(const onnx::TensorProto& proto);

  // Those that have been needed so far.
  std::vector<File> data_files() const;

 private:
  const File& open(const std::string& location);

  File model_;
  std::map<std::string, File> by_location_;
  std::map<std::string, File> by_real_path_;
};

class TensorSink {
 public:
  // With a location, large tensors become external data in the file of that name.
  explicit TensorSink(std::string location = {}) : location_(std::move(location)) {}

  // A TensorProto with this data, and the other fields of `proto`.
  Rope store(const Tensor& tensor, onnx::TensorProto proto);
  const Rope& external_data() const { return external_; }

 private:
  std::string location_;
  Rope external_;
};

}  // namespace regraft::onnx_io
