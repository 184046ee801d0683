#include "terms.h"

#include <algorithm>

#include "convert.h"
#include "regraft/core/custom_op.h"
#include "regraft/core/infer.h"
#include "regraft/io/onnx/opsets.h"

namespace regraft::python {
namespace {

Lazy call_class{"regraft._terms", "Call"};
Lazy output_class{"regraft._terms", "Output"};
Lazy new_port_class{"regraft._terms", "NewPort"};

bool is_a(nb::handle object, Lazy& type) { return object.type().is(*type); }
bool is_value(nb::handle object) { return nb::isinstance<Handle<Value>>(object); }
// NumPy's scalars have types of their own.
bool is_number(nb::handle object) {
  return PyLong_Check(object.ptr()) || PyFloat_CheckExact(object.ptr()) || nb::isinstance<Dim>(object);
}
bool is_term(nb::handle object) {
  return is_a(object, call_class) || is_a(object, output_class) || is_a(object, new_port_class);
}

Value* value_of(nb::handle object, const ScopePointer& scope) {
  return &nb::cast<const Handle<Value>&>(object).within(scope);
}

// One node, as Python describes it.
struct Description {
  Description(nb::handle call, int depth)
      : operands(call.attr("operands")), outputs(call.attr("outputs")), is_port(is_a(call, new_port_class)) {
    constexpr int kMaxDepth = 1000;
    require(depth < kMaxDepth, "these ops are nested too deeply; add them to a patch a few at a time");
    const nb::tuple ops = call.attr("ops");
    require(ops.size() == 1 && !nb::cast<bool>(call.attr("is_optional")), "only a pattern may have a choice of ops");
    op = to_text(ops[0]);
    require(op != "Loop" && op != "If", "a Loop or an If is made by Patch.add_loop or Patch.add_if");
    attributes = to_attributes(op, call.attr("attributes"));
    if (outputs.empty()) outputs = nb::make_tuple(call);
  }

  // Nothing where no type is stated.
  std::optional<Type> stated_type(size_t output) const {
    const nb::object type = outputs[output].attr("type");
    return type.is_none() ? std::nullopt : std::optional(declarable(to_type(type)));
  }

  // The operand whose element type a plain number takes. None for an integer that is an index or a size.
  nb::object model_for(nb::handle number) const {
    const OpDefinition* definition = find_op(op);
    const bool is_elementwise = op == "Clip" || (definition && definition->is_elementwise);
    if (!is_elementwise && !nb::isinstance<nb::float_>(number)) return nb::none();
    for (size_t k = op == "Where" || op == "Select"; k < operands.size(); ++k) {
      const nb::object operand = operands[k];
      if (!operand.is_none() && !is_number(operand)) return operand;
    }
    fail("no operand of {} gives a type to the number {}; use a NumPy scalar", op, nb::repr(number).c_str());
  }

  // Inference lets this pass, and NumPy gives f64 unless it is told otherwise.
  void require_matching(std::span<const ElementType> types) const {
    const onnx_io::OpVersion* version = onnx_io::find_version("", op.text(), onnx_io::newest_opset(""));
    if (!version || version->operands.empty()) return;
    std::map<std::string_view, ElementType> bound;
    for (size_t k = 0; k < types.size(); ++k) {
      const std::string& parameter = version->operand(k).type_name;
      if (parameter.empty() || !is_known(types[k])) continue;
      const ElementType first = bound.try_emplace(parameter, types[k]).first->second;
      require(first == types[k], "{} cannot mix {} with {}", op, name_of(first), name_of(types[k]));
    }
  }

  Name op;
  nb::tuple operands;
  nb::tuple outputs;
  Attributes attributes;
  bool is_port;
};

int64_t whole(nb::handle number) { return std::get<int64_t>(to_attribute({}, "an operand", number)); }

Tensor scalar_of(nb::handle number, ElementType type) {
  require(is_known(type), "the type that the number {} should have is unknown; use a NumPy scalar",
          nb::repr(number).c_str());
  const bool is_fraction = nb::isinstance<nb::float_>(number);
  const double wanted = is_fraction ? nb::cast<double>(number) : static_cast<double>(whole(number));
  const Tensor tensor = is_fraction ? Tensor::from_doubles(type, {}, std::array{wanted})
                                    : Tensor::from_ints(type, {}, std::array{whole(number)});
  require(is_float(type) || tensor.to_doubles()[0] == wanted, "{} cannot hold {}", name_of(type), wanted);
  return tensor;
}

Tensor tensor_of(nb::handle operand) {
  if (is_array(operand)) return to_tensor(operand);
  const bool is_list = nb::isinstance<nb::list>(operand) || nb::isinstance<nb::tuple>(operand);
  if (!is_list) wrong_type("a Value, an op's result, a NumPy array or a list of integers", operand);
  for (const nb::handle item : operand) {
    require(
        !is_value(item) && !is_term(item),
        "a list cannot hold values; write op.Concat(*values) for several operands, and a tuple for several results");
  }
  const Attribute list = to_attribute({}, "an operand", operand);
  require(std::holds_alternative<Ints>(list), "a list must hold integers; use a NumPy array for other types");
  return Tensor::list(std::get<Ints>(list));
}

class Translator {
 public:
  Translator(const ScopePointer& scope, Patch& patch, const Match& match)
      : result{match}, scope_(scope), patch_(patch), matched_(match) {}

  void add(Value* old, nb::handle term) {
    old_ = old;
    const Replacement::Operand fresh =
        is_number(term) ? literal(scalar_of(term, old->element_type())) : operand(term, 0);
    if (term.is_none()) wrong_type("a value", term);
    result.replacement.results.emplace_back(bind(old), fresh);
  }

  Substitution result;

 private:
  Var bind(Binding binding) {
    result.match.bindings.push_back(std::move(binding));
    return {static_cast<int>(result.match.bindings.size()) - 1};
  }

  static Replacement::Operand literal(rules::Datum datum) {
    return {.expression = rules::Expression{.sort = rules::Sort::Value, .literal = std::move(datum)}};
  }
  static Replacement::Operand literal(const Tensor& tensor) { return literal(rules::Datum(Attribute(tensor))); }

  Replacement::Operand operand(nb::handle term, int depth) {
    if (term.is_none()) return {};
    if (is_value(term)) return literal(rules::Datum(value_of(term, scope_)));
    if (is_a(term, output_class)) return {step(term.attr("call"), depth), nb::cast<size_t>(term.attr("index"))};
    return is_term(term) ? Replacement::Operand{step(term, depth)} : literal(tensor_of(term));
  }

  ElementType element_type_of(nb::handle term) {
    if (term.is_none()) return ElementType::I64;
    if (is_value(term)) return value_of(term, scope_)->element_type();
    const Value* tried = TermMaker(scope_, patch_, /*is_trial=*/true).make(term, nullptr);
    const ElementType type = tried ? tried->element_type() : ElementType::Unknown;
    patch_.roll_back();
    return type;
  }

  void check_arrays(const Description& node, const Replacement::Step& made) {
    const auto tensor_in = [](const Replacement::Operand& given) {
      return given.expression ? std::get_if<Tensor>(std::get_if<Attribute>(&given.expression->literal)) : nullptr;
    };
    if (std::ranges::none_of(made.operands, tensor_in)) return;
    std::vector<ElementType> types;
    for (size_t k = 0; k < made.operands.size(); ++k) {
      const nb::object term = node.operands[k];
      const Tensor* tensor = tensor_in(made.operands[k]);
      types.push_back(tensor ? tensor->type() : term.is_none() ? ElementType::Unknown : element_type_of(term));
    }
    node.require_matching(types);
  }

  // The one that holds or gives the value to be replaced, or else the pattern's only one.
  Var loop_for(Role role) {
    std::vector<Node*> loops = matched_.nodes();
    std::erase_if(loops, [](const Node* node) { return !node->is("Loop"); });
    Node* nearest = role == Role::Slice ? old_->graph().owner() : old_->producer();
    if (std::ranges::contains(loops, nearest)) loops = {nearest};
    require(loops.size() == 1, "a new port needs one Loop in the pattern, which has {}", loops.size());
    const auto is_loop = [&](const Binding& binding) {
      return std::holds_alternative<Node*>(binding) && std::get<Node*>(binding) == loops[0];
    };
    return {static_cast<int>(std::ranges::find_if(matched_.bindings, is_loop) - matched_.bindings.begin())};
  }

  size_t step(nb::handle call, int depth) {
    if (const auto known = steps_.find(call.ptr()); known != steps_.end()) return known->second;
    Description node(call, depth);
    Replacement::Step made{.op = node.op, .output_count = node.outputs.size()};
    for (const nb::handle term : node.operands) {
      made.operands.push_back(is_number(term) ? literal(scalar_of(term, element_type_of(node.model_for(term))))
                                              : operand(term, depth + 1));
    }
    check_arrays(node, made);
    for (size_t k = 0; k < made.output_count; ++k) {
      if (const auto type = node.stated_type(k)) made.types[k] = {*type};
    }
    made.other_attributes = bind(std::move(node.attributes));
    if (node.is_port) {
      constexpr std::array kRoles{Role::Slice, Role::Stack, Role::Concat, Role::Last};
      const auto* role = std::ranges::find_if(kRoles, [&](Role known) { return node.op == name_of(known); });
      require(role != kRoles.end(), "a rule can add a slice, stack, concat or last port, but no '{}'", node.op);
      require(!node.operands[0].is_none(), "a new port needs a value");
      made.role = *role;
      made.loop = loop_for(*role);
    }
    result.replacement.steps.push_back(std::move(made));
    return steps_[call.ptr()] = result.replacement.steps.size() - 1;
  }

  const ScopePointer& scope_;
  Patch& patch_;
  const Match& matched_;
  Value* old_ = nullptr;
  std::unordered_map<PyObject*, size_t> steps_;
};

}  // namespace

Value* TermMaker::make(nb::handle term, Graph* graph, int depth) {
  if (term.is_none()) return nullptr;
  if (is_value(term)) return value_of(term, scope_);
  if (is_a(term, output_class)) {
    const Node& node = make_node(term.attr("call"), graph, depth);
    const auto index = nb::cast<size_t>(term.attr("index"));
    require(index < node.outputs().size(), "{} has no output {}", node.op(), index);
    return node.output(index);
  }
  if (is_trial_ && is_a(term, new_port_class)) return make(term.attr("operands")[0], graph, depth + 1);
  if (is_term(term)) return make_node(term, graph, depth).output();
  return graph ? patch_.constant(*graph, tensor_of(term)) : patch_.constant(tensor_of(term));
}

Node& TermMaker::make_node(nb::handle call, Graph* graph, int depth) {
  if (const auto known = made_.find(call.ptr()); known != made_.end() && is_live(*known->second.second)) {
    return *known->second.second;
  }
  Description described(call, depth);
  require(!described.is_port, "new_port is for what a rule returns; with a patch, use Patch.add_port");
  Values operands;
  for (const nb::handle term : described.operands) {
    if (is_number(term)) {
      const Value* model = make(described.model_for(term), graph, depth + 1);
      operands.push_back(patch_.constant(scalar_of(term, model ? model->element_type() : ElementType::I64)));
    } else {
      operands.push_back(make(term, graph, depth + 1));
    }
  }
  std::vector<ElementType> types;
  for (const Value* operand : operands) types.push_back(operand ? operand->element_type() : ElementType::Unknown);
  described.require_matching(types);
  const size_t count = described.outputs.size();
  Node& node = graph ? patch_.add_node(*graph, described.op, operands, std::move(described.attributes), count)
                     : patch_.add_node(described.op, operands, std::move(described.attributes), count);
  for (size_t k = 0; k < count; ++k) {
    if (const nb::object name = described.outputs[k].attr("name"); !name.is_none())
      node.output(k)->name = to_text(name);
    if (const auto type = takes_declared_types(node) ? described.stated_type(k) : std::nullopt) {
      node.output(k)->declared = *type;
      infer(node);
    }
  }
  made_[call.ptr()] = {nb::borrow(call), &node};
  return node;
}

Substitution to_substitution(const ScopePointer& scope, Patch& patch, const Match& match,
                             std::span<const std::pair<Value*, nb::object>> results) {
  Translator translator(scope, patch, match);
  for (const auto& [old, term] : results) translator.add(old, term);
  return std::move(translator.result);
}

}  // namespace regraft::python
