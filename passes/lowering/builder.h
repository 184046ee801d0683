#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/patterns/rewrite.h"

namespace regraft::passes::lowering {

class Builder;

// One value for each output of a node. Those that are not wanted may be null, or missing from the end.
struct Results : Values {
  Results() = default;
  Results(Value* value) : Values{value} {}
  Results(Values values) : Values(std::move(values)) {}
};

// Another way to compute an op. It gives nothing for a node that it is not meant for, and throws an Error that gives
// the reason for one that it cannot lower.
struct Lowering {
  std::string_view name;
  // Empty means all.
  std::vector<Name> ops;
  Results (*lower)(Builder&);
};

// It applies to the nodes that must go.
Rewrite to_rewrite(const Lowering& lowering);

// Makes what stands for one node. An op that the target objects to is lowered in turn, so a lowering may use any op of
// the newest opset. Small results that are known become constants, since older opsets want attributes for them.
class Builder {
 public:
  Builder(const Node& node, Patch& patch, const Builder* caller = nullptr)
      : node_(node), patch_(patch), caller_(caller), graph_(&node.graph()) {}

  Results run(const Lowering& lowering);
  // The same builder, with its nodes going into a body.
  Builder within(Graph& body) const;

  const Node& node() const { return node_; }
  Patch& patch() const { return patch_; }
  Value* in(size_t index = 0) const { return node_.operand(index); }
  bool wants(size_t output) const;
  int64_t integer(std::string_view name) const { return node_.attribute<int64_t>(name); }
  double real(std::string_view name) const { return node_.attribute<float>(name); }
  const std::string& text(std::string_view name) const { return node_.attribute<std::string>(name); }
  // The attribute, counted from the front of the first operand.
  int64_t axis() const;
  // An operand that must be known.
  Ints ints(size_t index, std::string_view what) const;

  Values ops(Name op, const Values& operands, Attributes attributes, size_t output_count);
  Value* op(Name op, const Values& operands, Attributes attributes = {});
  // The node's own op, on other operands, with some attributes changed and some left out.
  Values again(const Values& operands, const Attributes& changed = {},
               std::initializer_list<std::string_view> dropped = {});
  // The node's outputs as constants, if it needs no tensor of over `max_bytes`. Otherwise nothing.
  Values folded(const Node& node, size_t max_bytes);

  Value* constant(const Tensor& tensor) { return patch_.constant(*graph_, tensor); }
  Value* list(const Ints& values) { return constant(Tensor::list(values)); }
  Value* scalar(int64_t value) { return constant(Tensor::scalar(value)); }
  // A scalar with the element type of `model`.
  Value* like(const Value* model, double number);
  Value* cast(Value* value, ElementType type);

  // Sizes are i64 vectors. `count` has one element, the product of the sizes from `begin` to before `end`.
  Value* shape(Value* value) { return op("Shape", {value}); }
  Value* sizes(Value* value, int64_t begin, int64_t end);
  Value* size(Value* value, int64_t axis) { return sizes(value, axis, axis + 1); }
  Value* count(Value* value, int64_t begin, int64_t end);
  Value* concat(Values parts, int64_t axis = 0);
  // 0, 1, 2 and so on below `size`, along one axis of a tensor of the given rank.
  Value* positions(Value* size, int64_t axis = 0, int64_t rank = 1);

  // A zero in the target is a size.
  Value* reshape(Value* value, Value* target);
  // These give the value itself where there is nothing to do.
  Value* unsqueeze(Value* value, const Ints& axes);
  Value* transpose(Value* value, const Ints& perm);
  Value* reduce(Name op, Value* value, const Ints& axes, bool keeps_axes = true);
  Value* slice(Value* value, int64_t axis, Value* begin, Value* end);
  Value* gather(Value* value, int64_t axis, Value* indices);

 private:
  Values lowered(const Node& node, const std::string& objection);
  bool is_under_way(const Lowering& lowering, Name op) const;

  const Node& node_;
  Patch& patch_;
  std::string_view lowering_;
  const Builder* caller_;
  Graph* graph_;
};

// These throw an Error if it is unknown.
const Shape& shape_of(const Value* value);
int64_t rank_of(const Value* value);
int64_t fixed_size(const Value* value, int64_t axis);

Ints axes_between(int64_t begin, int64_t end);
// Whether Reshape does the same with and without `allowzero`.
bool reads_zeros_alike(const Value* data, const Value* target);

}  // namespace regraft::passes::lowering
