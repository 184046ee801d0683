// ONNX's Loop, Scan and If, as nodes with ports.
#include "regraft/core/infer.h"
#include "regraft/core/schema/proto.h"
#include "regraft/io/onnx/body_types.h"
#include "regraft/io/onnx/graph_reader.h"
#include "regraft/io/onnx/notes.h"

namespace regraft::onnx_io {
namespace {

// ONNX Runtime feeds the trip number and the condition in the rank that the body declares, or else inherits.
bool is_vector(const onnx::ValueInfoProto& parameter, const Value* input) {
  const auto declared = from_proto(parameter.type()).rank();
  return declared.value_or(input ? input->rank().value_or(0) : 0) > 0;
}

// One entry for each port; all are zero if the attribute is absent.
Ints scan_list(const Attributes& attributes, std::string_view name, size_t count) {
  Ints list = attributes.get_or<Ints>(name, {});
  if (list.empty()) list.resize(count);
  require(list.size() == count, "attribute '{}' has {} entries, not {}", name, list.size(), count);
  return list;
}

void add_axis_ports(Node& loop, Role role, const Attributes& attributes, std::span<const Operand> inputs) {
  const std::string_view side = role == Role::Slice ? "input" : "output";
  const Ints axes = scan_list(attributes, str("scan_{}_axes", side), inputs.size());
  const Ints directions = scan_list(attributes, str("scan_{}_directions", side), inputs.size());
  for (size_t k = 0; k < inputs.size(); ++k) {
    require(directions[k] == 0 || directions[k] == 1, "{} is not a direction", directions[k]);
    loop.add_port({.role = role, .axis = axes[k], .reverse = directions[k] == 1}, inputs[k].value);
  }
}

}  // namespace

onnx::GraphProto& GraphReader::body_of(onnx::NodeProto& node, std::string_view name) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.name() != name) continue;
    require(attribute.has_g(), "attribute '{}' must be a graph", name);
    return *attribute.mutable_g();
  }
  fail("attribute '{}' is missing", name);
}

// A body may list its initializers among its inputs.
GraphReader::Inputs GraphReader::parameters_of_body(size_t count) {
  Inputs inputs;
  for (onnx::ValueInfoProto& input : *proto_.mutable_input()) {
    if (std::cmp_equal(proto_.input_size(), count)) initializers_.erase(input.name());
    if (!initializers_.contains(input.name())) inputs.push_back(&input);
  }
  require(inputs.size() == count, "its body has {} inputs, not {}", inputs.size(), count);
  return inputs;
}

void GraphReader::bind_parameter(onnx::ValueInfoProto& input, Port& port) {
  define(input.name(), port.parameter());
  keep_value_notes(input, port.parameter()->metadata);
  infer(port);
}

// The ports that take results must all be there.
void GraphReader::read_body_of(Node& node) {
  const std::vector<Use*> results = graph_.results();
  require(std::cmp_equal(proto_.output_size(), results.size()), "its body has {} outputs, not {}", proto_.output_size(),
          results.size());
  read_contents();
  for (int k = 0; k < proto_.output_size(); ++k) {
    const onnx::ValueInfoProto& output = proto_.output(k);
    Value* value = lookup(output.name());
    const bool is_first_word = value->producer() && !value_info_.contains(output.name());
    results[k]->set(value);
    if (!is_first_word) continue;
    value_info_[output.name()] = nullptr;
    keep_value_notes(output, value->metadata);
    if (node.is("If") && from_proto(output.type()).shape) mark(value->metadata, key::kValueInfo);
  }
}

void GraphReader::keep_result_types(const onnx::GraphProto& body, Node& loop) {
  const int first = body.output_size() - static_cast<int>(loop.outputs().size());
  for (int k = first; k < body.output_size(); ++k) {
    keep_result_type(*loop.output(k - first)->port(), from_proto(body.output(k).type()));
  }
}

Node& GraphReader::read_if(onnx::NodeProto& proto) {
  require(proto.input_size() == 1, "it takes one operand, its condition");
  Node& node = graph_.add_node("If", {lookup(proto.input(0))}, {}, 0);
  node.add_body("then");
  node.add_body("else");
  for (int k = 0; k < proto.output_size(); ++k) node.add_port({Role::Branch});
  for (const auto& body : node.bodies()) {
    GraphReader reader(context_, body_of(proto, body->role() + "_branch"), *body, this);
    reader.parameters_of_body(0);
    reader.read_body_of(node);
  }
  return node;
}

Node& GraphReader::read_loop(onnx::NodeProto& proto) {
  const Spelling spelling = read_spelling(proto);
  require(spelling.operands.size() >= 2, "it takes a count and a condition, though either may be left out");
  const size_t carries = spelling.operands.size() - 2;
  require(spelling.output_count >= carries, "it has fewer outputs than carried values");
  Node& loop = graph_.add_node("Loop", {spelling.operands[0].value}, {}, 0);
  GraphReader body(context_, body_of(proto, "body"), loop.add_body("body"), this);
  const Inputs inputs = body.parameters_of_body(2 + carries);
  body.bind_parameter(*inputs[0],
                      loop.add_port({.role = Role::Iteration, .as_vector = is_vector(*inputs[0], nullptr)}));
  Value* condition = spelling.operands[1].value;
  body.bind_parameter(
      *inputs[1], loop.add_port({.role = Role::Condition, .as_vector = is_vector(*inputs[1], condition)}, condition));
  for (size_t k = 2; k < inputs.size(); ++k) {
    require(spelling.operand(k), "operand {} cannot be left out", k);
    body.bind_parameter(*inputs[k], loop.add_port({Role::Carry}, spelling.operands[k].value));
  }
  for (size_t k = carries; k < spelling.output_count; ++k) loop.add_port({Role::Stack});
  body.read_body_of(loop);
  return loop;
}

Node& GraphReader::read_scan(onnx::NodeProto& proto) {
  const Spelling spelling = read_spelling(proto);
  const std::span operands(spelling.operands);
  const int64_t slices = spelling.attributes.get<int64_t>("num_scan_inputs");
  require(slices >= 1 && slices <= std::ssize(operands), "it cannot scan {} of {} operands", slices, operands.size());
  require(std::ranges::all_of(operands, &Operand::value), "no operand can be left out");
  const size_t carries = operands.size() - slices;
  require(spelling.output_count >= carries, "it has fewer outputs than state variables");
  Node& loop = graph_.add_node("Loop", {nullptr}, {}, 0);
  GraphReader body(context_, body_of(proto, "body"), loop.add_body("body"), this);
  for (const Operand& initial : operands.first(carries)) loop.add_port({Role::Carry}, initial.value);
  add_axis_ports(loop, Role::Slice, spelling.attributes, operands.subspan(carries));
  add_axis_ports(loop, Role::Stack, spelling.attributes, std::vector<Operand>(spelling.output_count - carries));
  const Inputs inputs = body.parameters_of_body(operands.size());
  for (size_t k = 0; k < inputs.size(); ++k) body.bind_parameter(*inputs[k], *loop.ports()[k]);
  mark(loop.metadata, key::kAsRead);
  body.read_body_of(loop);
  return loop;
}

// Null if it has an attribute that ports have no place for.
Node* GraphReader::read_control_flow(onnx::NodeProto& proto, const OpVersion& version) {
  for (const onnx::AttributeProto& attribute : proto.attribute()) {
    if (!std::ranges::contains(version.attributes, Name(attribute.name()))) return nullptr;
  }
  require(proto.output_size() > 0, "it has no outputs");
  if (proto.op_type() == "If") return &read_if(proto);
  return proto.op_type() == "Loop" ? &read_loop(proto) : &read_scan(proto);
}

}  // namespace regraft::onnx_io
