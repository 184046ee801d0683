// A raised layer runs backward by itself, and shares one op with the layer that runs the other way.
#include <algorithm>

#include "regraft/core/ops/structure/slice.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"
#include "regraft/passes/recurrent/cell.h"
#include "regraft/passes/recurrent/layer.h"
#include "regraft/passes/recurrent/weights.h"

namespace regraft::passes {
namespace {

std::string direction_of(const Node& layer) { return layer.attributes().get_or<std::string>("direction", "forward"); }

bool reverses(const Node* node, int64_t axis) {
  const auto cuts = node && node->is("Slice") ? slice_axes(*node) : std::nullopt;
  return cuts && cuts->size() == 1 && cuts->front().axis == axis && cuts->front().step == -1 &&
         cuts->front().length == (*node->operand(0)->shape())[axis];
}

// Where `axis` of the node's operand is in its result, if the node only moves axes. Time is never a unit axis here.
std::optional<int64_t> moved_axis(const Node& node, int64_t axis) {
  if (node.is("Squeeze") && axis == 0 && node.operand(0)->rank() == 4 && node.output()->rank() == 3 &&
      (*node.operand(0)->shape())[0] != 1) {
    return 0;
  }
  const auto perm = node.is("Transpose") ? permutation_of(node) : std::nullopt;
  return perm ? std::optional(inverse(*perm)[axis]) : std::nullopt;
}

// Collects the Slices that reverse the steps of `value`. False if it has any other use.
bool find_reversals(const Value& value, int64_t axis, std::vector<Node*>& found) {
  return std::ranges::all_of(value.uses(), [&](const Use& use) {
    if (reverses(use.user(), axis)) return found.push_back(use.user()), true;
    const auto moved = use.user() ? moved_axis(*use.user(), axis) : std::nullopt;
    return moved && find_reversals(*use.user()->output(), *moved, found);
  });
}

// X with its steps the other way round, if it was reversed to begin with.
Value* unreversed(Patch& patch, Value* x, int64_t axis) {
  const Node* node = x->producer();
  if (reverses(node, axis)) return node->operand(0);
  const auto perm = node && node->is("Transpose") ? permutation_of(*node) : std::nullopt;
  Value* source = perm ? unreversed(patch, node->operand(0), (*perm)[axis]) : nullptr;
  return source ? transpose(patch, source, *perm) : nullptr;
}

Attributes shared_attributes(const Node& layer) {
  Attributes attributes = layer.attributes();
  for (const char* name : {"direction", "activations", "activation_alpha", "activation_beta"}) attributes.erase(name);
  return attributes;
}

bool are_opposites(const Node& forward, const Node& backward) {
  return forward.op() == backward.op() && direction_of(forward) == "forward" && direction_of(backward) == "reverse" &&
         forward.operand(kX) == backward.operand(kX) && forward.operand(kLengths) == backward.operand(kLengths) &&
         forward.outputs().size() == backward.outputs().size() &&
         shared_attributes(forward) == shared_attributes(backward);
}

Outcome join(Node& forward, Node& backward, Patch& patch) {
  Values operands(kP + 1);
  for (size_t k = 0; k < operands.size(); ++k) {
    Values pair{forward.operand(k), backward.operand(k)};
    if (k == kX || k == kLengths || (!pair[0] && !pair[1])) {
      operands[k] = pair[0];
      continue;
    }
    if (k == kP && (!pair[0] || !pair[1])) return declined("only one direction has peepholes");
    for (size_t side = 0; side < 2; ++side) {
      if (!pair[side]) pair[side] = zeros(patch, pair[1 - side], sizes_of(patch, pair[1 - side], 0, k == kB ? 2 : 3));
    }
    operands[k] = joined(patch, pair, 0);
  }
  Attributes attributes = forward.attributes();
  attributes.set("direction", std::string("bidirectional"));
  std::vector<Activation> activations = activations_of(forward).all;
  activations.append_range(activations_of(backward).all);
  set_activations(attributes, cell_kind(forward), activations);
  const Node& both = patch.add_node(forward.op(), operands, attributes, forward.outputs().size());
  if (!activations_of(both).is_portable) return declined("runtimes disagree on which parameters each activation gets");
  for (size_t k = 0; k < both.outputs().size(); ++k) {
    const Node& halves = patch.add_node("Split", {both.output(k), patch.list({1, 1})}, {{"axis", int64_t{k == 0}}}, 2);
    patch.replace(forward.output(k), halves.output(0));
    patch.replace(backward.output(k), halves.output(1));
  }
  return applied();
}

}  // namespace

Outcome absorb_reversal(Node& layer, Patch& patch) {
  if (layer.operand(kLengths) || direction_count(layer) != 1) return declined();
  Values operands = layer.operands();
  operands[kX] = unreversed(patch, operands[kX], 0);
  if (!operands[kX]) return declined();
  std::vector<Node*> reversals;
  if (!find_reversals(*layer.output(), 0, reversals)) return declined("the steps' results are not reversed back");
  Attributes attributes = layer.attributes();
  attributes.set("direction", std::string(direction_of(layer) == "forward" ? "reverse" : "forward"));
  const Node& turned = patch.add_node(layer.op(), operands, attributes, layer.outputs().size());
  for (size_t k = 0; k < layer.outputs().size(); ++k) patch.replace(layer.output(k), turned.output(k));
  for (const Node* reversal : reversals) patch.replace(reversal->output(), reversal->operand(0));
  return applied();
}

Outcome join_directions(Node& layer, Patch& patch) {
  for (const Use& use : layer.operand(kX)->uses()) {
    if (use.user() && are_opposites(layer, *use.user())) return join(layer, *use.user(), patch);
  }
  return declined();
}

}  // namespace regraft::passes
