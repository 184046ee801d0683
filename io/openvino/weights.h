#pragma once

#include <memory>
#include <string>
#include <utility>

#include "regraft/core/tensor_table.h"
#include "regraft/io/rope.h"

// The .bin file.
namespace regraft::openvino {

struct Extent {
  int64_t offset = 0;
  int64_t size = 0;
};

class WeightSource {
 public:
  // `model` is the path of the .xml.
  explicit WeightSource(std::string model) : model_(std::move(model)) {}

  // Mapped. The file is opened on the first call, since a model with no constants needs none.
  Tensor read(ElementType type, Ints shape, Extent extent);

 private:
  std::string model_;
  std::shared_ptr<const MappedFile> file_;
};

class WeightSink {
 public:
  // Equal tensors get the same extent.
  Extent store(const Tensor& tensor);
  const Rope& contents() const { return contents_; }

 private:
  Rope contents_;
  TensorTable<std::pair<Tensor, Extent>> stored_;
};

}  // namespace regraft::openvino
