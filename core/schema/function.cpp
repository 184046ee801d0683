#include "regraft/core/schema/function.h"

#include <algorithm>
#include <unordered_map>

#include "regraft/core/clone.h"
#include "regraft/core/infer.h"
#include "regraft/core/ops/other_versions.h"
#include "regraft/core/schema/proto.h"
#include "regraft/core/schema/registry.h"
#include "regraft/core/schema/schema.h"

namespace regraft {
namespace {

const onnx::OpSchema* defining_schema(const Node& node) {
  const onnx::OpSchema* schema = node.bodies().empty() ? find_onnx_schema(node.op()) : nullptr;
  return schema && (schema->HasFunction() || schema->HasContextDependentFunction()) ? schema : nullptr;
}

// The newest body, which is spelt as the graph is.
onnx::FunctionProto body_of(const Node& node, const Values& operands, const onnx::OpSchema& schema) {
  if (schema.HasFunction()) {
    return *schema.GetFunction(std::ranges::max(schema.function_opset_versions()));
  }
  onnx::NodeProto caller;
  std::vector<onnx::TypeProto> types(operands.size());
  for (size_t k = 0; k < types.size(); ++k) {
    caller.add_input(operands[k] ? "given" : "");
    if (operands[k]) to_proto(operands[k]->type(), types[k]);
  }
  for (size_t k = 0; k < node.outputs().size(); ++k) caller.add_output("wanted");
  for (const auto& [name, value] : node.attributes()) to_proto(name, value, *caller.add_attribute());
  onnx::FunctionProto function;
  bool is_built = false;
  try {
    is_built =
        schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(caller, types), function,
                                             std::ranges::max(schema.context_dependent_function_opset_versions()));
  } catch (const std::exception& error) {
    throw Unsupported(error.what());
  }
  if (!is_built) throw Unsupported("ONNX has no definition for these operands");
  return function;
}

Tensor constant_of(const Attributes& attributes) {
  if (attributes.size() == 1) {
    const Attribute& value = attributes.begin()->second;
    if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
    if (const auto* integer = std::get_if<int64_t>(&value)) return Tensor::scalar(*integer);
    if (const auto* number = std::get_if<float>(&value)) return Tensor::scalar(*number);
    if (const auto* ints = std::get_if<Ints>(&value)) return Tensor::list(*ints);
    if (const auto* floats = std::get_if<Floats>(&value)) return Tensor::of({std::ssize(*floats)}, *floats);
  }
  throw Unsupported("its definition has a constant with no value");
}

Attributes bound_attributes(const onnx::NodeProto& proto, const Node& caller) {
  Attributes attributes;
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    if (attribute.has_g()) throw Unsupported("its definition has control flow");
    if (attribute.ref_attr_name().empty()) {
      attributes.set(attribute.name(), from_proto(attribute));
    } else if (const Attribute* value = caller.attributes().find(attribute.ref_attr_name())) {
      attributes.set(attribute.name(), *value);
    }
  }
  return attributes;
}

// The operands need their types. The new nodes have no facts.
Values add_function_body(const Node& caller, const Values& given, Graph& graph) {
  const onnx::OpSchema* schema = defining_schema(caller);
  require(schema, "ONNX does not define it by other ops");
  const onnx::FunctionProto function = body_of(caller, given, *schema);
  std::unordered_map<std::string, Value*> values;
  for (int k = 0; k < function.input_size() && k < std::ssize(given); ++k) values[function.input(k)] = given[k];
  for (const onnx::NodeProto& proto : function.node()) {
    const Attributes attributes = bound_attributes(proto, caller);
    if (proto.op_type() == "Constant") {
      values[proto.output(0)] = graph.add_constant(constant_of(attributes));
      continue;
    }
    Values operands;
    for (const std::string& name : proto.input()) operands.push_back(name.empty() ? nullptr : values[name]);
    const Node& node =
        graph.add_node(proto.op_type(), operands, with_defaults(proto.op_type(), attributes), proto.output_size());
    check_against_schema(node);
    for (int k = 0; k < proto.output_size(); ++k) values[proto.output(k)] = node.output(k);
  }
  Values results;
  for (int k = 0; k < function.output_size() && values[function.output(k)]; ++k) {
    results.push_back(values[function.output(k)]);
  }
  return results;
}

}  // namespace

bool has_function_body(const Node& node) { return defining_schema(node) != nullptr; }

Values follow_function_body(const Node& caller, const std::function<Values(const Node&, const Values&)>& make) {
  Graph definition;
  Values inputs = caller.operands();
  ValueMap values{{nullptr, nullptr}};
  for (Value*& input : inputs) {
    if (!input) continue;
    Value* outer = std::exchange(input, definition.add_input({}, input->type()));
    input->facts.type = outer->type();
    values[input] = outer;
  }
  Values results = add_function_body(caller, inputs, definition);
  for (const Node& node : definition.nodes()) {
    Values operands = node.operands();
    for (Value*& operand : operands) operand = values.at(operand);
    const Values made = make(node, operands);
    for (size_t k = 0; k < made.size(); ++k) values[node.output(k)] = made[k];
  }
  for (Value*& result : results) result = values.at(result);
  return results;
}

std::vector<Data> evaluate_function_body(const Call& call) {
  if (const auto kernel = ops::kernel_of_other_version(call.node().op())) return kernel(call);
  if (!defining_schema(call.node())) throw Unsupported("the evaluator does not have this op");
  // That the body fails does not prove that a runtime's own kernel would.
  try {
    Graph graph;
    Values operands;
    for (size_t k = 0; k < call.node().operand_count(); ++k) {
      operands.push_back(call.has(k) ? graph.add_constant(call.tensor(k)) : nullptr);
    }
    infer(graph);
    for (Value* result : add_function_body(call.node(), operands, graph)) graph.add_output({}, result);
    infer(graph);
    return evaluate(graph, {}, call.budget());
  } catch (const Error& error) {
    throw Unsupported(error.what());
  }
}

}  // namespace regraft
