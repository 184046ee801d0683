// Rules, passes and ops that are written in Python.
#include "plugins.h"

#include <algorithm>
#include <ranges>

#include "callback.h"
#include "convert.h"
#include "regraft/core/evaluate.h"
#include "regraft/core/text/spell.h"
#include "regraft/patterns/matcher.h"
#include "regraft/patterns/rule_applier.h"
#include "terms.h"

namespace regraft::python {
namespace {

Lazy load_file{"regraft._plugins", "load_file"};

nb::object binding_to_python(const ScopePointer& scope, const Binding& binding) {
  if (const auto* value = std::get_if<Value*>(&binding)) return wrap(scope, *value);
  if (const auto* run = std::get_if<Values>(&binding)) return wrap_all(scope, *run);
  if (const auto* attribute = std::get_if<Attribute>(&binding)) return attribute_to_python(*attribute);
  if (const auto* attributes = std::get_if<Attributes>(&binding)) return to_python(*attributes);
  if (const auto* size = std::get_if<Dim>(&binding)) return to_python(*size);
  return nb::none();
}

// False is what `condition and op.Relu(x)` gives.
bool is_nothing(nb::handle returned) { return returned.is_none() || returned.is(Py_False); }

nb::tuple as_tuple(const nb::object& returned) {
  return nb::isinstance<nb::tuple>(returned) ? nb::borrow<nb::tuple>(returned) : nb::make_tuple(returned);
}

std::map<std::string, Var> named_variables(const Pattern& pattern) {
  std::map<std::string, Var> names;
  for (int k = 0; k < std::ssize(pattern.variables()); ++k) {
    if (!pattern[{k}].name.empty()) names.try_emplace(pattern[{k}].name, k);
  }
  return names;
}

// Lends a driver's patch to Python.
class LentPatch {
 public:
  LentPatch(const ScopePointer& scope, Patch& patch) : object(nb::cast(Editor(scope, patch))) {}
  LentPatch(const LentPatch&) = delete;
  LentPatch& operator=(const LentPatch&) = delete;
  ~LentPatch() { nb::inst_ptr<Editor>(object)->finish(); }

  const nb::object object;
};

// A guard or a replacement, which is given the variables that its parameters name.
class RuleFunction {
 public:
  // From the function and the names of its parameters.
  RuleFunction(const Rule& rule, nb::handle described, bool may_edit) : function_(share(described[0])) {
    const auto variables = named_variables(*rule.pattern);
    for (const std::string& name : to_strings(described[1])) {
      const auto found = variables.find(name);
      if (found != variables.end()) {
        arguments_.emplace_back(found->second);
      } else if (name == "root" || (name == "patch" && may_edit)) {
        arguments_.emplace_back(name == "root" ? Special::Root : Special::Patch);
      } else {
        const auto known = std::ranges::to<Strings>(std::views::keys(variables));
        throw UsageError(str("{}: the parameter '{}' is not bound by the pattern, which binds {}", rule.place, name,
                             known.empty() ? "nothing" : join(known)));
      }
    }
  }

  bool takes_patch() const { return std::ranges::contains(arguments_, Argument(Special::Patch)); }

  nb::object operator()(const ScopePointer& scope, const Match& match, nb::handle patch = {}) const {
    nb::list arguments;
    for (const Argument& argument : arguments_) {
      if (const Var* var = std::get_if<Var>(&argument)) {
        arguments.append(binding_to_python(scope, match[*var]));
      } else {
        arguments.append(argument == Argument(Special::Root) ? wrap(scope, match.root) : nb::borrow(patch));
      }
    }
    return (*function_)(*arguments);
  }

 private:
  enum class Special { Root, Patch };
  using Argument = std::variant<Var, Special>;

  Shared function_;
  std::vector<Argument> arguments_;
};

Guard python_guard(const RuleFunction& function, const std::string& name) {
  // The matcher asks for the reason straight after the guard has failed.
  thread_local std::string declined_for;
  const auto holds = [function](const Match& match) {
    bool is_true = false;
    declined_for.clear();
    try {
      call_back("Decline", [&] {
        const Loan loan;
        is_true = nb::cast<bool>(nb::bool_(function(loan.scope, match)));
      });
    } catch (const Error& error) {
      declined_for = error.what();
    }
    return is_true;
  };
  return {holds, [reason = str("guard {} is false", name)](const Match&) {
            return declined_for.empty() ? reason : declined_for;
          }};
}

class PythonReplacement {
 public:
  PythonReplacement(const Rule& rule, nb::handle function, const Strings& results)
      : function_(rule, function, true), variables_(named_variables(*rule.pattern)) {
    for (const std::string& name : results) results_.push_back(variables_.at(name));
  }

  Outcome operator()(const Match& match, Patch& patch) const {
    std::optional<Substitution> substitution;
    try {
      call_back("Decline", [&] {
        const Loan loan;
        if (function_.takes_patch()) return edit(loan.scope, match, patch);
        const nb::object returned = function_(loan.scope, match);
        if (!is_nothing(returned)) substitution = to_substitution(loan.scope, patch, match, paired(match, returned));
      });
    } catch (const Error& error) {
      return declined(std::string(error.what()));
    }
    if (substitution) return rules::apply(substitution->replacement, substitution->match, patch);
    return patch.empty() ? declined("its function gave no replacement") : applied();
  }

 private:
  using Pairs = std::vector<std::pair<Value*, nb::object>>;

  void edit(const ScopePointer& scope, const Match& match, Patch& patch) const {
    const LentPatch lent(scope, patch);
    const nb::object returned = function_(scope, match, lent.object);
    if (is_nothing(returned)) return;
    for (const auto& [old, term] : paired(match, returned)) lent.object.attr("replace")(wrap(scope, old), term);
  }

  Pairs paired(const Match& match, const nb::object& returned) const {
    Pairs pairs;
    if (nb::isinstance<nb::dict>(returned)) {
      for (const auto [key, term] : nb::borrow<nb::dict>(returned)) {
        const auto found = variables_.find(to_text(key));
        require(found != variables_.end() && std::holds_alternative<Value*>(match[found->second]),
                "'{}' is not a value that the pattern has matched", to_text(key));
        pairs.emplace_back(match.value(found->second), nb::borrow(term));
      }
      return pairs;
    }
    Values olds(match.root->outputs().begin(), match.root->outputs().end());
    if (!results_.empty()) olds.assign_range(std::views::transform(results_, std::bind_front(&Match::value, &match)));
    const nb::tuple terms = as_tuple(returned);
    require(terms.size() == olds.size(), "expected {} values, one for each result, or a dict by name, but got {}",
            olds.size(), terms.size());
    for (size_t k = 0; k < olds.size(); ++k) {
      if (olds[k] && !terms[k].is_none()) pairs.emplace_back(olds[k], terms[k]);
    }
    return pairs;
  }

  RuleFunction function_;
  std::map<std::string, Var> variables_;
  // Empty for the root's outputs.
  Vars results_;
};

// From a regraft.Rule.
Rewrite rule_rewrite(nb::handle described) {
  const std::vector<Rule> parsed = parse_rules(to_text(described.attr("text")), to_text(described.attr("file")),
                                               nb::cast<int>(described.attr("line")));
  require(parsed.size() == 1, "expected one rule, found {}", parsed.size());
  Rule rule = parsed[0];
  const auto pattern = std::make_shared<Pattern>(*rule.pattern);
  rule.pattern = pattern;
  for (const nb::handle guard : described.attr("guards")) {
    pattern->where(python_guard(RuleFunction(rule, guard, false), to_text(guard[2])));
  }
  const nb::object replacement = described.attr("replacement");
  if (replacement.is_none()) return to_rewrite(rule);
  return to_rewrite_with(rule, PythonReplacement(rule, replacement, to_strings(described.attr("results"))));
}

// A rewrite of the whole graph, at the first node that a sweep visits.
struct GraphRewrite {
  Outcome operator()(Node& node, Patch& patch) {
    if (std::exchange(has_run_in_sweep, true) || (has_run && std::exchange(*has_run, true))) return declined();
    Graph* graph = &node.graph();
    while (graph->owner()) graph = &graph->owner()->graph();
    // Anchored at the first node, the patch would pull all that a new node reads to the front.
    const Target& target = patch.target();
    std::destroy_at(&patch);
    std::construct_at(&patch, *graph->nodes().last(), target);
    call_back("Decline", [&] {
      const Loan loan;
      const LentPatch lent(loan.scope, patch);
      (*function)(wrap(loan.scope, graph), lent.object);
    });
    return applied();
  }

  Shared function;
  // Null for a pass that repeats.
  std::shared_ptr<bool> has_run;
  bool has_run_in_sweep = false;
};

// From a regraft.Pass.
Pass pass_of(nb::handle described) {
  return {.name = to_text(described.attr("name")),
          .summary = to_text(described.attr("summary")),
          .after = to_strings(described.attr("after")),
          .before = to_strings(described.attr("before")),
          .is_default = nb::cast<bool>(described.attr("default"))};
}

void add_graph_pass(Plugin& plugin, nb::handle described, nb::handle function, bool repeats) {
  Pass pass = pass_of(described);
  pass.rewrites = [name = pass.name, shared = share(function), repeats](const PassOptions&) {
    return std::vector{Rewrite{name, {}, GraphRewrite{shared, repeats ? nullptr : std::make_shared<bool>()}}};
  };
  plugin.add_pass(std::move(pass));
}

// An op's functions take operands by position and attributes by name.
nb::object call_on(const Shared& function, const Node& node, const nb::list& operands) {
  return (*function)(*operands, **to_python(node.attributes()));
}

nb::tuple one_for_each_output(const Node& node, const nb::object& returned) {
  const nb::tuple results = as_tuple(returned);
  require(results.size() >= node.outputs().size(), "expected {} results, one for each output of {}, but got {}",
          node.outputs().size(), describe(node), results.size());
  return results;
}

Data to_result(nb::handle result, const Type& type) {
  if (type.is_tensor() && (result.is_none() || nb::isinstance<nb::list>(result))) wrong_type("a NumPy array", result);
  Data data = to_data(result, type.item ? type.item->element : ElementType::Unknown);
  if (const auto* tensor = std::get_if<Tensor>(&data)) {
    const Type found = Type::tensor(tensor->type(), to_shape(tensor->shape()));
    require(!contradict(found, type), "the kernel gave {}, but inference gave {}", spell(found), spell(type));
  }
  return data;
}

void add_op(Plugin& plugin, nb::handle name, nb::handle infer, nb::handle kernel, nb::handle cost) {
  CustomOp op{to_text(name)};
  op.infer = [function = share(infer)](const Node& node, std::span<Facts> outputs) {
    call_back("Decline", [&] {
      const Loan loan;
      const nb::tuple types = one_for_each_output(node, call_on(function, node, wrap_all(loan.scope, node.operands())));
      for (size_t k = 0; k < outputs.size(); ++k) outputs[k].type = to_type(types[k]);
    });
  };
  if (!kernel.is_none()) {
    op.kernel = [function = share(kernel)](const Call& call) {
      const Node& node = call.node();
      std::vector<Data> outputs;
      call_back("Decline", [&] {
        const nb::tuple results =
            one_for_each_output(node, call_on(function, node, list_of(call.inputs(), data_to_python)));
        for (size_t k = 0; k < node.outputs().size(); ++k)
          outputs.push_back(to_result(results[k], node.output(k)->type()));
      });
      return outputs;
    };
  }
  if (!cost.is_none()) {
    op.cost = [function = share(cost)](const Node& node) {
      Dim counted;
      call_back("Decline", [&] {
        const Loan loan;
        counted = to_dim(call_on(function, node, wrap_all(loan.scope, node.operands())));
      });
      return counted;
    };
  }
  plugin.add_op(std::move(op));
}

void load_python_plugin(Plugin& plugin) {
  try {
    call_back(nullptr, [&] {
      const nb::object filled = nb::cast(Plugin(plugin.name()));
      (*load_file)(to_python(plugin.name()), filled);
      plugin = nb::cast<const Plugin&>(filled);
    });
  } catch (const Raised& raised) {
    std::throw_with_nested(PluginError(str("plugin {}: loading it failed: {}", plugin.name(), raised.what())));
  }
}

}  // namespace

Plugins to_plugins(nb::handle plugins) {
  Plugins converted;
  for (const nb::handle plugin : plugins) converted.push_back(nb::cast<const Plugin&>(plugin));
  return converted;
}

nb::list find(const ModelHandle& model, nb::handle pattern) {
  const Rule rule = parse_pattern(to_text(pattern), "pattern");
  const auto variables = named_variables(*rule.pattern);
  model.scope->require_no_patch();
  return list_of(find_matches(*rule.pattern, *model.model().graph).found, [&](const Match& match) {
    nb::dict found;
    found["root"] = wrap(model.scope, match.root);
    for (const auto& [name, var] : variables) found[to_python(name)] = binding_to_python(model.scope, match[var]);
    return found;
  });
}

void bind_plugins(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Plugin>(module, "Plugin")
      .def("__init__", [](Plugin* self, nb::handle name) { std::construct_at(self, to_text(name)); })
      .def("add_rule_pass",
           [](Plugin& plugin, nb::handle pass) {
             std::vector<Rewrite> rewrites;
             for (const nb::handle rule : pass.attr("rules")) rewrites.push_back(rule_rewrite(rule));
             plugin.add_pass(pass_of(pass), std::move(rewrites));
           })
      .def("add_graph_pass", add_graph_pass)
      .def("add_rule_text",
           [](Plugin& plugin, nb::handle text, nb::handle file) { plugin.add_rules(to_text(text), to_text(file)); })
      .def("add_op", add_op, "name"_a, "infer"_a, "kernel"_a.none(), "cost"_a.none())
      .def("set_opset",
           [](Plugin& plugin, nb::handle domain, int64_t version) { plugin.set_opset(to_text(domain), version); });
  module.def("check_rule", [](nb::handle rule) { rule_rewrite(rule); });
  set_python_loader(load_python_plugin);
}

}  // namespace regraft::python
