#include "regraft/core/clone.h"

#include "regraft/core/infer.h"

namespace regraft {
namespace {

void pair_up(const Value* original, Value* copy, ValueMap& values) {
  copy->name = original->name;
  copy->declared = original->declared;
  copy->metadata = original->metadata;
  values[original] = copy;
}

Value* copy_of(const Value* value, const ValueMap& values) { return value ? values.at(value) : nullptr; }

void clone_contents(const Graph& graph, Graph& into, ValueMap& values) {
  into.name = graph.name;
  into.metadata = graph.metadata;
  for (const GraphInput& input : graph.inputs())
    pair_up(input.value, into.add_input({}, {}, input.default_value), values);
  for (const Node& node : graph.nodes()) clone(node, into, values);
  for (const GraphOutput& output : graph.outputs()) {
    into.add_output(output.name, values.at(output.value()), output.declared, output.metadata);
  }
}

}  // namespace

Node& clone(const Node& node, Graph& into, ValueMap& values, Node* before) {
  Values operands = node.operands();
  for (Value*& operand : operands) operand = copy_of(operand, values);
  size_t own_outputs = 0;
  for (const Value* output : node.outputs()) own_outputs += output->port() == nullptr;
  Node& copy = into.add_node(node.op(), operands, node.attributes(), own_outputs, before);
  copy.name = node.name;
  copy.metadata = node.metadata;

  for (const auto& body : node.bodies()) copy.add_body(body->role());
  for (const Port* port : node.ports()) {
    const Port& added = copy.add_port(port->spec(), copy_of(port->input(), values));
    for (size_t k = 0; k < port->parameters().size(); ++k) pair_up(port->parameter(k), added.parameter(k), values);
  }
  for (size_t k = 0; k < node.bodies().size(); ++k) {
    clone_contents(node.body(k), copy.body(k), values);
    const auto results = node.body(k).results();
    const auto copied_results = copy.body(k).results();
    for (size_t r = 0; r < results.size(); ++r) copied_results[r]->set(values.at(results[r]->value()));
  }
  for (size_t k = 0; k < node.outputs().size(); ++k) pair_up(node.output(k), copy.output(k), values);
  return copy;
}

Model clone(const Model& model) {
  Model copy{.opsets = model.opsets, .metadata = model.metadata};
  ValueMap values(model.graph->nodes().size());
  clone_contents(*model.graph, *copy.graph, values);
  infer(*copy.graph);
  return copy;
}

}  // namespace regraft
