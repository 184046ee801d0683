#pragma once

#include <functional>

#include "regraft/patterns/rewrite.h"

// What the fusions share in making their results.
namespace regraft::passes {

// A rewrite that is tried only if the target has `op`, so that it costs nothing in an older opset.
Rewrite fusion_into(Name op, std::string name, std::vector<Name> roots, std::function<Outcome(Node&, Patch&)> apply);

// A constant of the element type of `like`.
Value* filled(Patch& patch, const Value* like, double number, const Ints& shape = {});
// The value itself if the factor rounds to 1.
Value* multiplied(Patch& patch, Value* value, double factor);
// With axes of size 1 in front.
Value* with_rank(Patch& patch, Value* value, size_t rank);

// One size of a tensor, or the sum of the sizes of two.
struct Extent {
  Extent(int64_t number) : size(number) {}
  Extent(Value* tensor, int64_t axis) : size((*tensor->shape())[axis]), sources{tensor} {}

  Extent operator+(const Extent& other) const;
  // 0 if the size is open.
  int64_t fixed() const { return size.constant().value_or(0); }
  bool may_be_zero() const { return size.range().min < 1; }

  Dim size;
  Values sources;
};

// As an i64 vector. A size is read from the graph's inputs where one has it, so that layers come to share the nodes.
Value* shape_from(Patch& patch, Graph& graph, const std::vector<Extent>& extents);

using BranchMaker = std::function<Values(Graph&)>;

// The results of `usual`. If some of the extents may be zero, they come from an If that takes `empty` in that case.
Values unless_empty(Patch& patch, Graph& graph, std::vector<Extent> extents, const BranchMaker& usual,
                    const BranchMaker& empty);

}  // namespace regraft::passes
