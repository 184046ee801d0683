#include "regraft/patterns/pattern.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/core/text/spell.h"
#include "regraft/patterns/bindings.h"
#include "regraft/patterns/numbers.h"

namespace regraft {
namespace {

using Kind = Variable::Kind;

template <class T>
T held(const Binding& binding) {
  const T* content = std::get_if<T>(&binding);
  return content ? *content : T();
}

}  // namespace

Value* Match::value(Var var) const { return held<Value*>((*this)[var]); }
Node* Match::node(Var var) const { return value(var) ? value(var)->producer() : held<Node*>((*this)[var]); }
Port* Match::port(Var var) const { return value(var) ? value(var)->port() : held<Port*>((*this)[var]); }
Values Match::values(Var var) const { return held<Values>((*this)[var]); }
Attributes Match::attributes(Var var) const { return held<Attributes>((*this)[var]); }

std::vector<Node*> Match::nodes() const {
  std::vector<Node*> matched;
  for (const Binding& binding : bindings) {
    if (Node* node = held<Node*>(binding)) matched.push_back(node);
  }
  return matched;
}

Var Pattern::add(Variable variable) {
  variables_.push_back(std::move(variable));
  return {static_cast<int>(variables_.size()) - 1};
}

Variable& Pattern::checked(Var var, std::initializer_list<Kind> kinds) {
  if (!var || var.index >= std::ssize(variables_)) fail("a pattern is given a variable that is not its own");
  Variable& variable = variables_[var.index];
  if (!std::ranges::contains(kinds, variable.kind)) fail("the variable '{}' is of the wrong kind", variable.name);
  return variable;
}

Var Pattern::value(std::string name, Presence presence) { return add({Kind::Value, std::move(name), presence}); }
Var Pattern::values(std::string name) { return add({Kind::Values, std::move(name)}); }
Var Pattern::attributes(std::string name) { return add({Kind::Attributes, std::move(name)}); }
Var Pattern::dim(std::string name) { return add({Kind::Dim, std::move(name)}); }

Var Pattern::attribute(std::string name, Presence presence) {
  return add({Kind::Attribute, std::move(name), presence});
}

Var Pattern::constant(const Tensor& tensor) {
  const Var var = value();
  require(var, str("the constant {}", spell(tensor, kElementsShown)),
          [tensor](const Value& value) { return value.constant() && *value.constant() == tensor; });
  return var;
}

Var Pattern::scalar(double number) {
  const Var var = value();
  require(var, str("the scalar constant {}", number), [number](const Value& value) {
    const auto found = value.constant() && value.constant()->rank() == 0 ? value.constant()->splat() : std::nullopt;
    return found && same_number(*found, value.element_type() == ElementType::F32 ? nearest_f32(number) : number);
  });
  return var;
}

Var Pattern::literal(const Attribute& wanted) {
  const Var var = attribute();
  require_attribute(var, spell(wanted, kElementsShown),
                    [wanted](const Attribute& found) { return identical(found, wanted); });
  return var;
}

Var Pattern::op(Name op, Vars operands, AttributePatterns attributes, Var other_attributes) {
  const Var output = value();
  node({{op}, std::move(operands), std::move(attributes), other_attributes, {output}});
  return output;
}

Var Pattern::optional_op(Name op, Vars operands, AttributePatterns attributes, Var other_attributes) {
  if (operands.empty()) fail("an optional {} needs an operand to stand for it", op);
  const Var first = operands[0];
  return either({this->op(op, std::move(operands), std::move(attributes), other_attributes), first});
}

void Pattern::check(const NodePattern& node) {
  const auto check_if_set = [&](std::initializer_list<Var> vars, Kind kind) {
    for (const Var var : vars) {
      if (var) checked(var, {kind});
    }
  };
  for (const Var operand : node.operands) checked(operand, {Kind::Value, Kind::Values});
  for (const auto& [name, var] : node.attributes) checked(var, {Kind::Attribute});
  check_if_set({node.other_attributes}, Kind::Attributes);
  check_if_set({node.op_name}, Kind::Attribute);
  for (const Var& output : node.outputs) {
    checked(output, {Kind::Value, &output == &node.outputs.back() ? Kind::Values : Kind::Value});
  }
  const size_t body_count = node.ops.size() != 1 ? 0 : node.ops[0] == "Loop" ? 1 : node.ops[0] == "If" ? 2 : 0;
  if ((body_count == 0 && !node.ports.empty()) || node.bodies.size() > body_count) {
    fail("only a Loop's pattern has ports and a body, and an If's ports and two");
  }
  for (const PortPattern& port : node.ports) {
    check_if_set({port.input, port.output}, Kind::Value);
    check_if_set({port.axis, port.reverse, port.as_vector}, Kind::Attribute);
    for (const Var var : port.parameters) check_if_set({var}, Kind::Value);
    for (const Var var : port.results) check_if_set({var}, Kind::Value);
    if (port.parameters.size() > body_count * has_parameter(port.role) ||
        port.results.size() > body_count * has_result(port.role)) {
      fail("a {} port's pattern has too many parameters or results", name_of(port.role));
    }
  }
  for (const Vars& body : node.bodies) {
    for (const Var var : body) checked(var, {Kind::Value, Kind::Node});
  }
}

Var Pattern::node(NodePattern node) {
  check(node);
  Vars outputs = node.outputs;
  for (PortPattern& port : node.ports) {
    port.self = add({Kind::Port});
    if (port.output) outputs.push_back(port.output);
  }
  const Var var = add({.kind = Kind::Node, .node = std::move(node)});
  for (const Var output : outputs) {
    bool is_fresh = sources(output).empty();
    for (int k = output.index + 1; k <= var.index; ++k) is_fresh &= !std::ranges::contains(sources({k}), output);
    if (!is_fresh) fail("the output '{}' is already defined or read", variables_[output.index].name);
    variables_[output.index].producer = var;
  }
  return var;
}

Var Pattern::either(Vars options) {
  if (options.empty()) fail("a choice needs an option");
  Presence presence = Presence::Required;
  for (const Var option : options) {
    if (checked(option, {Kind::Value}).presence != Presence::Required) presence = Presence::Optional;
  }
  return add({.presence = presence, .options = std::move(options)});
}

void Pattern::require(Var var, Predicate predicate) {
  variables_.at(var.index).predicates.push_back(std::move(predicate));
}

void Pattern::require(Var value, std::string description, std::function<bool(const Value&)> holds) {
  checked(value, {Kind::Value});
  require(value, {std::move(description),
                  [holds = std::move(holds)](const Binding& binding) { return holds(*std::get<Value*>(binding)); }});
}

void Pattern::require_node(Var node, std::string description, std::function<bool(const Node&)> holds) {
  if (const Var producer = checked(node, {Kind::Node, Kind::Value}).producer) node = producer;
  checked(node, {Kind::Node});
  require(node, {std::move(description),
                 [holds = std::move(holds)](const Binding& binding) { return holds(*std::get<Node*>(binding)); }});
}

void Pattern::require_attribute(Var attribute, std::string description, std::function<bool(const Attribute&)> holds) {
  checked(attribute, {Kind::Attribute});
  require(attribute, {std::move(description), [holds = std::move(holds)](const Binding& binding) {
                        return holds(std::get<Attribute>(binding));
                      }});
}

void Pattern::require_shape(Var value, Vars dims) {
  for (const Var dim : dims) {
    if (dim) checked(dim, {Kind::Dim});
  }
  checked(value, {Kind::Value}).shape = std::move(dims);
}

void Pattern::where(const std::string& description, std::function<bool(const Match&)> holds) {
  where({std::move(holds), [description](const Match&) { return str("guard {} is false", description); }});
}

Vars Pattern::sources(Var var) const {
  const Variable& variable = (*this)[var];
  if (variable.producer) return {variable.producer};
  if (variable.kind != Kind::Node) return variable.options;
  Vars inputs = variable.node.operands;
  for (const PortPattern& port : variable.node.ports) {
    if (port.input) inputs.push_back(port.input);
  }
  return inputs;
}

}  // namespace regraft
