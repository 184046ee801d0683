#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "regraft/core/patch.h"

namespace regraft::passes {

// Whether the value's elements are known as expressions over sizes alone.
bool holds_sizes(const Value& value);

// Makes the nodes that compute symbolic sizes at run time, each piece once. It starts from the graph's parameters.
class SizeBuilder {
 public:
  SizeBuilder(Patch& patch, Graph& graph);

  // Lets it read the tensor's shape. Earlier tensors are preferred.
  void measure(Value* tensor);
  // Lets it reuse a value that holds sizes.
  void offer(Value* value);

  bool can_build(const Dim& size) const;
  bool can_build(std::span<const Dim> sizes) const;
  // An i64 vector. Both functions need sizes that it can build.
  Value* list(const Shape& sizes);
  // A value with the type and the elements of this one.
  Value* equal_of(const Value& value);

  int nodes_made() const { return nodes_made_; }

 private:
  struct Hash {
    size_t operator()(const Dim& size) const { return size.hash(); }
    size_t operator()(const Shape& sizes) const;
  };
  // Consecutive sizes of a tensor.
  struct Run {
    Value* tensor = nullptr;
    int64_t begin = 0;
    int64_t length = 0;
  };

  Value* add(Name op, const Values& operands, Attributes attributes = {});
  Run longest_run(std::span<const Dim> sizes) const;
  bool is_at_hand(std::span<const Dim> sizes) const;
  Value* whole_shape(Value* tensor);
  Value* read(const Run& run);
  Value* join(const Shape& sizes);
  Value* compute(const Dim& size);
  Value* scalar(const Dim& size);

  Patch& patch_;
  Graph& graph_;
  std::unordered_map<Dim, std::vector<Run>, Hash> places_;
  std::unordered_map<Shape, Value*, Hash> lists_;
  std::unordered_map<Dim, Value*, Hash> scalars_;
  int nodes_made_ = 0;
};

}  // namespace regraft::passes
