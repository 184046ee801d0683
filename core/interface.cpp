#include "regraft/core/interface.h"

#include "regraft/core/clone.h"
#include "regraft/core/infer.h"

namespace regraft {

Interface interface_of(const Graph& graph) {
  Interface interface;
  for (const auto& [value, default_value] : graph.inputs()) interface.inputs.push_back({value, default_value});
  for (const GraphOutput& output : graph.outputs()) {
    interface.outputs.push_back({output.name, output.value(), output.declared, output.metadata});
  }
  return interface;
}

Model with_interface(const Model& model, const Interface& interface) {
  Model result{.opsets = model.opsets, .metadata = model.metadata};
  Graph& graph = *result.graph;
  graph.name = model.graph->name;
  graph.metadata = model.graph->metadata;
  ValueMap inputs;
  for (const auto& [value, default_value, is_frozen] : interface.inputs) {
    Value* copy = inputs[value] =
        is_frozen ? graph.add_constant(*default_value) : graph.add_input({}, value->declared, default_value);
    copy->name = value->name;
    copy->metadata = value->metadata;
  }
  ValueMap values = inputs;
  for (const Node& node : model.graph->nodes()) {
    if (interface.left_out.contains(&node)) continue;
    clone(node, graph, values);
    // A node may stay for one output while another has become an input.
    for (const Value* output : node.outputs()) {
      const auto input = inputs.find(output);
      if (input != inputs.end()) std::exchange(values[output], input->second)->name.clear();
    }
  }
  for (const auto& [name, value, declared, metadata] : interface.outputs) {
    graph.add_output(name, values.at(value), declared, metadata);
  }
  infer(graph);
  return result;
}

Model with_defaults_frozen(const Model& model) {
  Interface interface = interface_of(*model.graph);
  for (Interface::Input& input : interface.inputs) input.is_frozen = input.default_value.has_value();
  return with_interface(model, interface);
}

}  // namespace regraft
