#include "regraft/apps/driver/verify/nudge.h"

#include <cmath>

#include "regraft/apps/driver/verify/hints.h"
#include "regraft/core/clone.h"
#include "regraft/core/infer.h"
#include "regraft/core/rewire.h"

namespace regraft::probing {
namespace {

Tensor nudged(const Tensor& tensor, double share, Dice& dice) {
  std::vector<double> numbers = tensor.to_doubles();
  for (double& number : numbers) number *= 1 + (dice.below(2) == 0 ? share : -share);
  return Tensor::from_doubles(tensor.type(), tensor.shape(), numbers);
}

// A constant of a few elements may be a threshold or a scale of sizes, and a large one is not worth a copy.
bool is_small_weight(const Node& node) {
  constexpr Interval kCounts{16, 1 << 16};
  if (!node.is("Constant")) return false;
  const auto& tensor = node.attribute<Tensor>("value");
  return is_float(tensor.type()) && kCounts.contains(tensor.count());
}

// A sum with it keeps only the leading digits of a small number, which shows once it is taken away again.
bool is_large_offset(const Use& use) {
  constexpr double kLeast = 8;
  const Value* value = use.value();
  if ((!use.user()->is("Add") && !use.user()->is("Sub")) || !value || !value->constant() ||
      !is_float(value->element_type()))
    return false;
  return std::ranges::any_of(small_constant(value), [](double number) { return std::abs(number) >= kLeast; });
}

}  // namespace

std::optional<std::vector<Data>> nudged_inputs(const Probe& probe, double share, uint64_t seed) {
  Dice dice(seed, 0);
  std::vector<Data> inputs = probe.inputs;
  bool has_moved = false;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const auto* tensor = std::get_if<Tensor>(&inputs[k]);
    if (!tensor || !is_float(tensor->type()) || probe.is_exact[k]) continue;
    inputs[k] = nudged(*tensor, share, dice);
    has_moved = true;
  }
  return has_moved ? std::optional(std::move(inputs)) : std::nullopt;
}

std::unique_ptr<Graph> with_nudged_weights(const Graph& graph, double share) {
  auto copy = std::make_unique<Graph>();
  ValueMap values;
  for (const GraphInput& input : graph.inputs())
    values[input.value] = copy->add_input(input.value->name, input.value->declared);
  for (const Node& node : graph.nodes()) clone(node, *copy, values);
  for (const GraphOutput& output : graph.outputs()) copy->add_output(output.name, values.at(output.value()));

  infer(*copy);
  std::vector<Node*> weights;
  std::vector<Use*> offsets;
  for_each_node(*copy, [&](Node& node) {
    if (is_small_weight(node)) weights.push_back(&node);
    for (Use* use : node.inputs()) {
      if (is_large_offset(*use)) offsets.push_back(use);
    }
  });
  if (weights.empty() && offsets.empty()) return nullptr;
  Dice dice(0, 0);
  for (Node* weight : weights) {
    const Tensor moved = nudged(weight->attribute<Tensor>("value"), share, dice);
    redirect_uses(*weight->output(), *weight->graph().add_constant(moved, weight));
  }
  // Each by a share of its own, or they would cancel.
  for (Use* use : offsets) {
    const Tensor moved = nudged(*use->value()->constant(), share * dice.fraction(), dice);
    use->set(use->user()->graph().add_constant(moved, use->user()));
  }
  infer(*copy);
  return copy;
}

}  // namespace regraft::probing
