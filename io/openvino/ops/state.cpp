#include "regraft/io/openvino/ops/state.h"

#include <algorithm>
#include <map>

#include "regraft/io/openvino/ops/values.h"

namespace regraft::openvino {
namespace {

// What the first call reads, if that does not depend on the call.
std::optional<Tensor> first_value(const Node& reader) {
  const Type& type = reader.output()->type();
  const Value* initial = reader.operand(0);
  if (!initial) {
    const auto shape = type.fixed_shape();
    return shape ? std::optional(TensorBuffer(type.element, *shape).finish()) : std::nullopt;
  }
  const Tensor* stored = stored_constant(initial);
  if (!stored) return std::nullopt;
  if (stored->type() == type.element) return *stored;
  return Tensor::from_doubles(type.element, stored->shape(), stored->to_doubles());
}

void check_is_free(const Graph& graph, const std::string& name) {
  const auto input_name = [](const GraphInput& input) { return input.value->name; };
  require(!std::ranges::contains(graph.inputs(), name, input_name) &&
              !std::ranges::contains(graph.outputs(), name, &GraphOutput::name),
          "state needs the name '{}', which is taken", name);
}

}  // namespace

std::vector<Node*> make_state_explicit(Graph& graph) {
  std::vector<Node*> layers;
  std::map<std::string, Value*> inputs;
  for (Node& node : graph.nodes()) {
    const bool reads = node.is("openvino::ReadValue");
    if (!reads && !node.is("openvino::Assign")) continue;
    require(reads ? node.outputs().size() == 1 : node.operand(0) != nullptr, "{} lacks a port", describe(node));
    const auto& id = node.attribute<std::string>("variable_id");
    Value* value = reads ? inputs[id] : node.operand(0);
    if (!value) {
      check_is_free(graph, id + "_in");
      value = inputs[id] = graph.add_input(id + "_in", with_fixed_sizes_only(node.output()->type()), first_value(node));
      value->facts.type = value->declared;
    } else if (!reads) {
      check_is_free(graph, id + "_out");
      graph.add_output(id + "_out", value);
    }
    for (const Value* output : node.outputs()) {
      while (output->is_used()) output->uses().first()->set(value);
    }
    layers.push_back(&node);
  }
  return layers;
}

}  // namespace regraft::openvino
