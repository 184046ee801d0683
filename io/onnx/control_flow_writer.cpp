// Loop and If, as ONNX's Loop, Scan and If.
#include "regraft/core/control_flow.h"
#include "regraft/io/onnx/body_types.h"
#include "regraft/io/onnx/graph_writer.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::onnx_io {
namespace {

Type flag_or_counter_type(Role role, bool as_vector) {
  return Type::tensor(role == Role::Iteration ? ElementType::I64 : ElementType::Bool, as_vector ? Shape{1} : Shape{});
}

bool is_all_zero(const Ints& list) {
  return std::ranges::all_of(list, [](int64_t entry) { return entry == 0; });
}

}  // namespace

// ONNX's Loop always has a trip number and a condition, so `port` may be null for those.
std::string GraphWriter::add_parameter(const Port* port, Role role) {
  std::string name = port ? names_.of(*port->parameter()) : names_.fresh(std::string(name_of(role)));
  const Type type =
      role <= Role::Condition ? flag_or_counter_type(role, port && port->spec().as_vector) : parameter_type(*port);
  describe_value(*interface_.add_input(), name, type, port ? port->parameter()->metadata : Metadata());
  return name;
}

// Whether ONNX Runtime gives the right values if the body returns this one with no copy. Its Scan and If have nodes
// write straight into their outputs. Its Loop passes tensors on, but counts the trips in place and moves sequences.
bool GraphWriter::can_return(const Value& source) const {
  if (&names_.home(source) != &graph_) return false;
  if (source.producer() && !returned_.contains(&source)) return true;
  const Node& owner = *graph_.owner();
  if (!owner.is("Loop") || owner.port(Role::Slice) || source.type().item) return false;
  return source.producer() || source.port()->role() != Role::Iteration;
}

Rope GraphWriter::write_results() {
  for (const Use* result : graph_.results()) {
    const Value& source = names_.source(*result->value());
    const Type type = result_type(*result->port(), graph_.index());
    if (can_return(source)) {
      returned_.insert(&source);
      describe_value(*interface_.add_output(), refer(source), type, source.producer() ? source.metadata : Metadata());
      continue;
    }
    const std::string name = names_.fresh(refer(source) + "_copy");
    copy(source, name);
    describe_value(*interface_.add_output(), name, graph_.owner()->is("If") ? type.without_shape() : type, {});
  }
  return finish();
}

void GraphWriter::write_if(const Node& node, onnx::NodeProto& proto, Rope& attributes) {
  proto.add_input(refer(*node.operand(0)));
  for (const auto& graph : node.bodies()) {
    GraphWriter body(context_, *graph, this);
    body.write_nodes();
    add_bodies(attributes, node, graph->index() == 0 ? "then_branch" : "else_branch", {body.write_results()});
  }
}

// ONNX's inference wants it in the shape of the body's parameter.
std::string GraphWriter::first_condition(const Port* condition) {
  if (!condition || !condition->input()) return "";
  const std::string& name = refer(*condition->input());
  const size_t rank = condition->spec().as_vector ? 1 : 0;
  if (condition->input()->rank().value_or(rank) == rank) return name;
  std::string reshaped = names_.fresh(name + "_reshaped");
  add_helper("Reshape", {name, refer(Tensor::list(Ints(rank, 1)))}, reshaped);
  return reshaped;
}

void GraphWriter::write_loop(const Node& loop, onnx::NodeProto& proto, Rope& attributes) {
  const Port* condition = loop.port(Role::Condition);
  proto.add_input(loop.operand(0) ? refer(*loop.operand(0)) : "");
  proto.add_input(first_condition(condition));
  GraphWriter body(context_, loop.body(), this);
  body.add_parameter(loop.port(Role::Iteration), Role::Iteration);
  const std::string goes_on = body.add_parameter(condition, Role::Condition);
  if (!condition)
    describe_value(*body.interface_.add_output(), goes_on, flag_or_counter_type(Role::Condition, false), {});
  for (const Port* carry : loop.ports(Role::Carry)) {
    proto.add_input(refer(*carry->input()));
    body.add_parameter(carry, Role::Carry);
  }
  body.write_nodes();
  add_bodies(attributes, loop, "body", {body.write_results()});
}

void GraphWriter::write_scan(const Node& loop, onnx::NodeProto& proto, Rope& attributes) {
  GraphWriter body(context_, loop.body(), this);
  for (const Port* port : loop.ports()) {
    if (port->role() != Role::Carry && port->role() != Role::Slice) continue;
    proto.add_input(refer(*port->input()));
    body.add_parameter(port, port->role());
  }
  body.write_nodes();
  add_bodies(attributes, loop, "body", {body.write_results()});
  add_attribute(attributes, loop, "num_scan_inputs", std::ssize(loop.ports(Role::Slice)));

  const bool counts_from_front = context_.target.opsets().at("") < 11 && !has(loop.metadata, key::kAsRead);
  for (const Role role : {Role::Slice, Role::Stack}) {
    Ints axes;
    Ints directions;
    for (const Port* port : loop.ports(role)) {
      axes.push_back(counts_from_front ? normalized_axis(*port).value_or(port->axis()) : port->axis());
      directions.push_back(port->reverse());
    }
    const std::string prefix = role == Role::Slice ? "scan_input_" : "scan_output_";
    if (!is_all_zero(axes)) add_attribute(attributes, loop, prefix + "axes", axes);
    if (!is_all_zero(directions)) add_attribute(attributes, loop, prefix + "directions", directions);
  }
}

void GraphWriter::write_control_flow(const Node& node) {
  const Spelling spelling = name_in_file(node);
  onnx::NodeProto proto;
  start_node(node, spelling, proto);
  Rope attributes;
  if (spelling.type == "If") write_if(node, proto, attributes);
  if (spelling.type == "Loop") write_loop(node, proto, attributes);
  if (spelling.type == "Scan") write_scan(node, proto, attributes);
  for (const Value* output : node.outputs()) proto.add_output(names_.of(*output));
  add_node(proto, std::move(attributes));
}

}  // namespace regraft::onnx_io
