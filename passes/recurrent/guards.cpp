// A raised layer becomes ONNX's op. Where the runtime would not survive an empty X, it goes into an If:
//
//   If(Size(X) != 0) { the layer, and the others over the same steps and rows } else { no steps, the initial states }
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "regraft/core/op.h"
#include "regraft/passes/building.h"
#include "regraft/passes/recurrent/layer.h"
#include "regraft/passes/recurrent/weights.h"

namespace regraft::passes {
namespace {

using NodeSet = std::unordered_set<const Node*>;

bool may_be_empty(const Node& layer) { return may_lack_steps(layer) || input_size(layer, 1).range().min < 1; }

bool reads_from(const Node& node, const NodeSet& nodes) {
  return std::ranges::any_of(node.inputs(),
                             [&](const Use* use) { return use->value() && nodes.contains(use->value()->producer()); });
}

bool is_empty_along_with(const Node& node, const Node& first) {
  return is_total(node) && input_size(node, 0) == input_size(first, 0) && input_size(node, 1) == input_size(first, 1);
}

// The layers that share the guard of `first`, and the nodes between them, in order.
std::vector<Node*> guarded_region(Node& first) {
  NodeSet downstream{&first};
  NodeSet unreachable;
  std::vector<Node*> candidates{&first};
  for (Node* node = first.next(); node; node = node->next()) {
    const bool is_layer = is_empty_along_with(*node, first);
    if (!is_layer && !reads_from(*node, downstream)) continue;
    downstream.insert(node);
    const bool can_move = is_layer || (node->bodies().empty() && is_pure(*node) && !is_total(*node));
    if (can_move && !reads_from(*node, unreachable)) {
      candidates.push_back(node);
    } else {
      unreachable.insert(node);
    }
  }
  NodeSet needed;
  std::vector<Node*> region;
  for (Node* node : std::views::reverse(candidates)) {
    if (!is_total(*node) && !needed.contains(node)) continue;
    region.push_back(node);
    for (const Use* use : node->inputs()) needed.insert(use->value() ? use->value()->producer() : nullptr);
  }
  std::ranges::reverse(region);
  return region;
}

Value* initial_state(Patch& patch, const Node& layer, const Values& operands, size_t index, Value* x) {
  const size_t operand = kInitialH + index;
  return operand < operands.size() && operands[operand] ? operands[operand] : zero_state(patch, layer, x);
}

// The results of ONNX's op, with the final state put right for rows of length 0.
Values plain_results(Patch& patch, Graph& graph, const Node& layer, const Values& operands) {
  Attributes attributes = layer.attributes();
  attributes.erase("has_steps");
  size_t count = layer.outputs().size();
  while (count > 1 && !layer.output(count - 1)->is_used()) --count;
  const Node& plain = patch.add_node(graph, sequence_op(cell_kind(layer)), operands, attributes, count);
  Values results(plain.outputs().begin(), plain.outputs().end());
  if (!layer.operand(kLengths) || !patch.target().quirks.recurrent_op_needs_data) return results;
  Value* has_steps = patch.add("Unsqueeze", {is_nonzero(patch, operands[kLengths]), patch.list({1})});
  for (size_t k = 1; k < count; ++k) {
    results[k] =
        patch.add("Where", {has_steps, results[k], initial_state(patch, layer, operands, k - 1, operands[kX])});
  }
  return results;
}

// `x` has the layer's steps and rows, and so no elements.
Values empty_results(Patch& patch, const Node& layer, const Values& operands, Value* x) {
  Value* state = zero_state(patch, layer, x);
  Values results{zeros(patch, x, joined(patch, {sizes_of(patch, x, 0, 1), state->producer()->operand(1)}, 0))};
  for (size_t k = 1; k < layer.outputs().size(); ++k)
    results.push_back(initial_state(patch, layer, operands, k - 1, x));
  return results;
}

ValueMap fill_branch(Patch& patch, Graph& branch, const std::vector<Node*>& region) {
  ValueMap values{{nullptr, nullptr}};
  for (const Node* node : region) {
    Values operands;
    for (Value* operand : node->operands()) {
      if (!values.contains(operand)) values[operand] = patch.import(branch, operand);
      operands.push_back(values[operand]);
    }
    if (!is_total(*node)) {
      patch.copy(*node, branch, values);
      continue;
    }
    const Values results = branch.index() == 0 ? plain_results(patch, branch, *node, operands)
                                               : empty_results(patch, *node, operands, values[region[0]->operand(kX)]);
    for (size_t k = 0; k < results.size(); ++k) values[node->output(k)] = results[k];
  }
  return values;
}

}  // namespace

Outcome guard_layer(Node& layer, Patch& patch) {
  const bool owes_something = may_be_empty(layer) || layer.operand(kLengths);
  if (owes_something && !patch.target().cannot_express(layer)) return declined();
  if (!may_be_empty(layer) || !patch.target().quirks.recurrent_op_needs_data) {
    const Values results = plain_results(patch, layer.graph(), layer, layer.operands());
    for (size_t k = 0; k < results.size(); ++k) patch.replace(layer.output(k), results[k]);
    return applied();
  }
  const std::vector<Node*> region = guarded_region(layer);
  Values escaping;
  for (const Node* node : region) {
    std::ranges::copy_if(node->outputs(), std::back_inserter(escaping), [&](const Value* output) {
      return std::ranges::any_of(output->uses(),
                                 [&](const Use& use) { return !std::ranges::contains(region, use.user()); });
    });
  }
  Node& guard = patch.add_if(layer.graph(), is_nonzero(patch, patch.add("Size", {layer.operand(kX)})));
  const ValueMap filled = fill_branch(patch, guard.body(0), region);
  const ValueMap empty = fill_branch(patch, guard.body(1), region);
  for (Value* value : escaping) {
    patch.replace(value, patch.add_port(guard, {Role::Branch}, nullptr, {filled.at(value), empty.at(value)}).output());
  }
  return applied();
}

}  // namespace regraft::passes
