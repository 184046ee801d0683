#include "regraft/passes/conditional/forks.h"

#include <algorithm>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes::conditional {

Value* without_reshapes(Value* value) {
  while (value->producer() && only_reshapes(*value->producer())) value = value->producer()->operand(0);
  return value;
}

std::optional<Fork> as_fork(Node& node) {
  if (node.operand_count() != 3 || !(node.is("Where") || (node.is("Select") && is_choice(node)))) return std::nullopt;
  Value* condition = node.operand(0);
  if (condition->element_type() != ElementType::Bool || known_count(condition) != 1) return std::nullopt;
  return Fork{&node, condition, {node.operand(operand_at(node, 1)), node.operand(operand_at(node, 0))}};
}

bool is_whole_fork(Node& node) { return as_fork(node) && (node.is("Select") || has_whole_alternatives(node)); }

bool continues_chain(const Node& fork) {
  Node* reader = only_reader(*fork.output());
  return reader && is_whole_fork(*reader) && reader->operand(0) != fork.output();
}

Chain read_chain(Node& root, bool (*is_link)(Node&)) {
  struct Pending {
    Value* value;
    size_t parent;
    size_t side;
    size_t depth;
  };
  Chain chain;
  std::vector<Pending> pending;
  const auto add_link = [&](Node& node, size_t depth) {
    const Fork fork = as_fork(node).value();
    for (const size_t side : {1, 0}) pending.push_back({fork.sides[side], chain.links.size(), side, depth});
    chain.links.push_back({fork.condition});
    chain.depth = std::max(chain.depth, depth);
  };
  add_link(root, 1);
  while (!pending.empty()) {
    const auto [value, parent, side, depth] = pending.back();
    pending.pop_back();
    const bool is_leaf = !value->producer() || !value->has_one_use() || !is_link(*value->producer());
    chain.links[parent].sides[side] = {is_leaf, is_leaf ? chain.leaves.size() : chain.links.size()};
    is_leaf ? chain.leaves.push_back(value) : add_link(*value->producer(), depth + 1);
  }
  return chain;
}

}  // namespace regraft::passes::conditional
