#include "regraft/passes/branches/inlining.h"

#include <algorithm>
#include <unordered_set>

namespace regraft::passes {

void copy_branch(Patch& patch, const Node& node, size_t branch, Graph& into, ValueMap& values) {
  for (const Port* port : node.ports(Role::Invariant)) {
    values[port->parameter(branch)] = values.try_emplace(port->input(), port->input()).first->second;
  }
  patch.copy_nodes(node.body(branch), into, values);
  for (const Port* port : node.ports(Role::Branch)) values[port->output()] = values.at(port->result(branch));
}

void replace_with_branch(Patch& patch, Node& node, size_t branch) {
  ValueMap values;
  copy_branch(patch, node, branch, node.graph(), values);
  for (Value* output : node.outputs()) patch.replace(output, values.at(output));
  patch.erase(node);
}

void take_over_outputs(Patch& patch, Node& branch, const Node& old, const ValueMap& first, const ValueMap& second) {
  for (Value* output : old.outputs()) {
    if (!output->is_used()) continue;
    patch.replace(output,
                  patch.add_port(branch, {Role::Branch}, nullptr, {first.at(output), second.at(output)}).output());
  }
}

bool is_linked_through_others(const Node& earlier, const Node& later) {
  std::unordered_set<const Node*> between;
  const auto reads = [&](const Node& node, const Node* also) {
    return std::ranges::any_of(node.inputs(), [&](const Use* use) {
      const Node* source = use->value() ? use->value()->producer() : nullptr;
      return source && (source == also || between.contains(source));
    });
  };
  for (const Node* node = earlier.next(); node != &later; node = node->next()) {
    if (reads(*node, &earlier)) between.insert(node);
  }
  return reads(later, nullptr);
}

int64_t count_nodes(const Graph& graph) {
  int64_t count = 0;
  for_each_node(graph, [&](const Node& node) { count += !node.is("Constant"); });
  return count;
}

}  // namespace regraft::passes
