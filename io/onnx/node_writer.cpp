// Nodes other than Loop and If.
#include "regraft/core/schema/proto.h"
#include "regraft/io/onnx/graph_writer.h"
#include "regraft/io/onnx/notes.h"

namespace regraft::onnx_io {
namespace {

using onnx::AttributeProto;
using onnx::NodeProto;

AttributeProto start_attribute(const Node& node, const std::string& name) {
  AttributeProto attribute;
  attribute.set_name(name);
  for (const auto& [key, text] : node.metadata) {
    if (key.starts_with(key::kAttributeDoc) && key.substr(key::kAttributeDoc.size()) == name) {
      attribute.set_doc_string(text);
    }
  }
  return attribute;
}

// An attribute whose values are ropes.
void add_bulky_attribute(Rope& attributes, AttributeProto attribute, AttributeProto::AttributeType type, int field,
                         std::vector<Rope> values) {
  attribute.set_type(type);
  Rope message;
  append_fields(message, attribute);
  for (Rope& value : values) append_field(message, field, std::move(value));
  append_field(attributes, NodeProto::kAttributeFieldNumber, std::move(message));
}

void add_tensor_attribute(Rope& attributes, const Node& node, const std::string& name, Rope tensor) {
  add_bulky_attribute(attributes, start_attribute(node, name), AttributeProto::TENSOR, AttributeProto::kTFieldNumber,
                      {std::move(tensor)});
}

}  // namespace

void GraphWriter::add_attribute(Rope& attributes, const Node& node, Name name, const Attribute& value) {
  // Runtimes do not look for external data in attributes other than a Constant's.
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return add_tensor_attribute(attributes, node, name.text(), TensorSink().store(*tensor, {}));
  }
  AttributeProto attribute = start_attribute(node, name.text());
  to_proto(name, value, attribute);
  append_field(attributes, NodeProto::kAttributeFieldNumber, attribute);
}

void GraphWriter::add_bodies(Rope& attributes, const Node& node, const std::string& name, std::vector<Rope> bodies,
                             bool is_list) {
  add_bulky_attribute(attributes, start_attribute(node, name), is_list ? AttributeProto::GRAPHS : AttributeProto::GRAPH,
                      is_list ? AttributeProto::kGraphsFieldNumber : AttributeProto::kGFieldNumber, std::move(bodies));
}

void GraphWriter::start_node(const Node& node, const Spelling& spelling, NodeProto& proto) {
  proto.Clear();
  proto.set_op_type(spelling.type);
  if (!spelling.domain.empty()) proto.set_domain(spelling.domain);
  context_.domains.insert(spelling.domain);
  restore_notes(node.metadata, proto);
  if (node.name.empty()) return;
  // ONNX Runtime refuses a graph in which two nodes have one name.
  std::string name = node.name;
  while (!node_names_.try_emplace(name).second) name = str("{}_{}", node.name, ++node_names_[node.name]);
  proto.set_name(std::move(name));
}

void GraphWriter::add_node(const NodeProto& proto, Rope attributes) {
  if (attributes.size() == 0) return append_field(nodes_, interface_.kNodeFieldNumber, proto);
  Rope message;
  append_fields(message, proto);
  message.append(std::move(attributes));
  append_field(nodes_, interface_.kNodeFieldNumber, std::move(message));
}

bool GraphWriter::is_forbidden(std::string_view type) const {
  return std::ranges::contains(context_.target.forbidden_ops, type);
}

void GraphWriter::add_helper(std::string_view type, const Strings& inputs, const std::string& output) {
  require(!is_forbidden(type), "'{}' needs {}, which is forbidden", output, type);
  const int64_t opset = context_.target.opsets().at("");
  require(find_version("", std::string(type), opset), "'{}' needs {}, which opset {} lacks", output, type, opset);
  NodeProto proto;
  proto.set_op_type(type);
  proto.mutable_input()->Assign(inputs.begin(), inputs.end());
  proto.add_output(output);
  context_.domains.insert("");
  add_node(proto);
}

void GraphWriter::write_constant_node(const Node& node) {
  start_node(node, {.type = "Constant"}, scratch_);
  scratch_.add_output(names_.of(*node.output()));
  Rope attributes;
  add_tensor_attribute(attributes, node, "value", store(node.attribute<Tensor>("value"), "", node.output()->metadata));
  add_node(scratch_, std::move(attributes));
}

void GraphWriter::write_opaque_bodies(const Node& node, Rope& attributes) {
  std::vector<Rope> list;
  for (size_t k = 0; k < node.bodies().size(); ++k) {
    const Graph& body = node.body(k);
    list.push_back(GraphWriter(context_, body, this).write_whole());
    const bool is_listed = has(body.metadata, key::kListed);
    if (is_listed && k + 1 < node.bodies().size() && node.body(k + 1).role() == body.role()) continue;
    add_bodies(attributes, node, body.role(), std::exchange(list, {}), is_listed);
  }
}

// `outputs` replaces the names of the node's own.
void GraphWriter::write_op(const Node& node, const Strings& outputs) {
  const auto [spelling, version] = from_canonical(node, context_.target.opsets());
  NodeProto& proto = scratch_;
  start_node(node, spelling, proto);
  for (const Operand& operand : spelling.operands) {
    proto.add_input(operand.made ? refer(*operand.made) : operand.value ? refer(*operand.value) : "");
  }
  for (size_t k = 0; k < node.outputs().size(); ++k) {
    const Value& output = *node.output(k);
    const bool is_left_out = output.name.empty() && !output.is_used() && (!version || version->output(k).is_optional);
    proto.add_output(!outputs.empty() ? outputs[k] : is_left_out ? "" : names_.of(output));
  }
  while (version && proto.output_size() > 1 && proto.output().rbegin()->empty()) proto.mutable_output()->RemoveLast();
  Rope attributes;
  for (const auto& [name, value] : spelling.attributes) add_attribute(attributes, node, name, value);
  write_opaque_bodies(node, attributes);
  add_node(proto, std::move(attributes));
}

void GraphWriter::write_node(const Node& node) {
  if (node.is("Constant") || node.is(kInitializerOp)) {
    require(node.outputs().size() == 1, "it must have one output");
    if (!names_.is_initializer(*node.output())) write_constant_node(node);
  } else if (node.is(kKeepOp)) {
    for (const Use* use : node.inputs()) {
      if (use->value()) refer(*use->value());
      expose(*use);
    }
  } else if (node.is("Loop") || node.is("If")) {
    write_control_flow(node);
  } else {
    write_op(node);
  }
}

}  // namespace regraft::onnx_io
