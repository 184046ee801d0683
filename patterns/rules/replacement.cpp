#include "regraft/patterns/rules/replacement.h"

#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/custom_op.h"
#include "regraft/core/infer.h"
#include "regraft/core/text/spell.h"

namespace regraft::rules {
namespace {

using Operand = Replacement::Operand;
using Step = Replacement::Step;

// Makes each step when it is first needed, in the graph that needs it. Throws an Error to decline.
class Builder {
 public:
  Builder(const Replacement& replacement, const Match& match, Patch& patch)
      : replacement_(replacement), match_(match), patch_(patch), outputs_(replacement.steps.size()) {}

  Value* single(const Operand& operand, Graph& graph) {
    Value* value = values(operand, graph).at(0);
    if (!value) fail("{} is absent", operand.expression->text);
    return value;
  }

  Edit edit;

 private:
  Values values(const Operand& operand, Graph& graph) {
    if (operand.step) return {visible_in(graph, outputs(*operand.step, graph)[operand.output])};
    if (!operand.expression) return {nullptr};
    const Expression& expression = *operand.expression;
    const Datum datum = evaluate(expression, match_);
    if (std::holds_alternative<Absent>(datum)) return expression.sort == Sort::Values ? Values() : Values{nullptr};
    if (const auto* value = std::get_if<Value*>(&datum)) return {visible_in(graph, *value)};
    if (const auto* run = std::get_if<Values>(&datum)) {
      Values visible;
      for (Value* value : *run) visible.push_back(value ? visible_in(graph, value) : nullptr);
      return visible;
    }
    const Attribute constant = known(expression, datum);
    if (const auto* list = std::get_if<Ints>(&constant)) return {patch_.constant(graph, Tensor::list(*list))};
    require(std::holds_alternative<Tensor>(constant), "{} is not a tensor", expression.text);
    return {patch_.constant(graph, std::get<Tensor>(constant))};
  }

  static Attribute known(const Expression& expression, const Datum& datum) {
    auto attribute = to_attribute(datum);
    require(attribute, "{} is not known until the model runs", expression.text);
    return std::move(*attribute);
  }

  // The patch brings constants and outer values in. This takes invariant ones out.
  Value* visible_in(const Graph& graph, Value* value) {
    while (!value->constant() && !value->graph().encloses(graph)) {
      require(value->port() && value->port()->role() == Role::Invariant, "'{}' exists only inside its body",
              value->name);
      value = value->port()->input();
    }
    edit.read.push_back(value);
    return value;
  }

  Attributes attributes(const Step& step) const {
    Attributes all = step.other_attributes ? match_.attributes(step.other_attributes) : Attributes();
    for (const auto& [name, expression] : step.attributes) {
      const Datum datum = evaluate(expression, match_);
      if (std::holds_alternative<Absent>(datum)) {
        all.erase(name.text());
      } else {
        all.set(name, known(expression, datum));
      }
    }
    return all;
  }

  const Values& outputs(size_t index, Graph& graph) {
    const Step& step = replacement_.steps[index];
    if (outputs_[index].empty()) outputs_[index] = step.loop ? Values{add_port(step)} : add_node(index, graph);
    return outputs_[index];
  }

  // Whether the same op was matched in a body within the node's graph, and that body is not sure to run.
  bool leaves_optional_body(const Node& node) const {
    return std::ranges::any_of(match_.nodes(), [&](const Node* matched) {
      if (matched->op() != node.op() || matched->graph().depth() <= node.graph().depth()) return false;
      const Node& owner = *matched->graph().owner();
      return &owner.graph() != &node.graph() || !owner.is("Loop") || !runs_at_least_once(owner);
    });
  }

  // The type that is stated, or else that of the value which the output replaces.
  Type type_for(size_t index, size_t output) const {
    const auto& types = replacement_.steps[index].types;
    if (const auto stated = types.find(output); stated != types.end()) return evaluate(stated->second, match_);
    for (const auto& [var, operand] : replacement_.results) {
      if (operand.step == index && operand.output == output && match_.value(var)) return match_.value(var)->type();
    }
    return {};
  }

  void declare_types(size_t index, Node& node) const {
    for (size_t k = 0; k < node.outputs().size(); ++k) {
      Value& output = *node.output(k);
      const Type type = type_for(index, k);
      // Any other clash is for the patch to refuse.
      require(!replacement_.steps[index].types.contains(k) || !contradict(type, output.type()),
              "{} gives {}, but {} is stated", node.op(), spell(output.type()), spell(type));
      if (output.type().kind == Type::Kind::Unknown) output.declared = declarable(type);
    }
    if (std::ranges::any_of(node.outputs(),
                            [](const Value* output) { return output->declared.kind != Type::Kind::Unknown; }))
      infer(node);
  }

  Values add_node(size_t index, Graph& graph) {
    const Step& step = replacement_.steps[index];
    Values operands;
    for (const Operand& operand : step.operands) operands.append_range(values(operand, graph));
    const Attribute* matched_op = step.op_name ? match_.attribute(step.op_name) : nullptr;
    require(matched_op || !step.op_name, "the op to be made is in an alternative that was not taken");
    const Name op = matched_op ? Name(std::get<std::string>(*matched_op)) : step.op;
    Node& node = patch_.add_node(graph, op, std::move(operands), attributes(step), step.output_count);
    if (takes_declared_types(node)) declare_types(index, node);
    require(!leaves_optional_body(node) || !can_fail(node), "{} may fail, and the body that holds it may not run", op);
    if (!node.is("Constant")) edit.made.push_back(&node);
    return {node.outputs().begin(), node.outputs().end()};
  }

  Value* add_port(const Step& step) {
    Node* loop = match_.node(step.loop);
    require(loop, "the Loop is in an alternative that was not taken");
    const Attributes options = attributes(step);
    const PortSpec spec{step.role, options.get_or<int64_t>("axis", 0), options.get_or<int64_t>("reverse", 0) != 0};
    if (step.role != Role::Slice) {
      return patch_.add_port(*loop, spec, nullptr, {single(step.operands[0], loop->body())}).output();
    }
    const size_t first_hoisted = edit.made.size();
    const Dim trips = trip_count(*loop);
    const bool runs = runs_at_least_once(*loop);
    const Port& port = patch_.add_port(*loop, spec, single(step.operands[0], loop->graph()));
    const auto axis = normalized_axis(port);
    require(axis || !port.input()->rank(), "the new slice has no axis {}", spec.axis);
    const bool takes_every_step = runs && axis && trips == (*port.input()->shape())[*axis];
    for (const Node* node : std::span(edit.made).subspan(first_hoisted)) {
      require(takes_every_step || !can_fail(*node), "{} may fail, and the loop may not take every step", node->op());
    }
    return port.parameter();
  }

  const Replacement& replacement_;
  const Match& match_;
  Patch& patch_;
  std::vector<Values> outputs_;
};

}  // namespace

Outcome apply(const Replacement& replacement, const Match& match, Patch& patch) {
  // Before the new nodes add uses of their own.
  Values used;
  for (const auto& [var, operand] : replacement.results) {
    if (match.value(var) && match.value(var)->is_used()) used.push_back(match.value(var));
  }
  Builder builder(replacement, match, patch);
  std::vector<std::pair<Value*, Value*>> swaps;
  try {
    for (const auto& [var, operand] : replacement.results) {
      if (Value* old = match.value(var)) swaps.emplace_back(old, builder.single(operand, old->graph()));
    }
  } catch (const Error& error) {
    return declined(std::string(error.what()));
  }
  bool has_changed = false;
  for (const auto& [old, fresh] : swaps) {
    if (old == fresh) continue;
    builder.edit.replaced.push_back(old);
    if (!std::ranges::contains(used, old)) continue;
    const size_t uses = old->uses().size();
    patch.replace(old, fresh);
    // The patch has refused, and its commit will say why.
    if (uses > 0 && old->uses().size() >= uses) return applied();
    has_changed = true;
  }
  return has_changed ? retire_matched_nodes(match, builder.edit, patch) : declined();
}

}  // namespace regraft::rules
