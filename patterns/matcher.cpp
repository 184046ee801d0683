#include "regraft/patterns/matcher.h"

#include <algorithm>
#include <set>

#include "regraft/core/control_flow.h"
#include "regraft/core/op.h"
#include "regraft/core/schema/schema.h"
#include "regraft/patterns/bindings.h"
#include "regraft/patterns/plan.h"
#include "regraft/patterns/search_limit.h"
#include "regraft/patterns/unheard.h"
#include "regraft/patterns/vf2.h"

namespace regraft {
namespace {

// The rest of the search: a borrowed function, which returns true to end it. A step that calls it and gets false
// undoes its own bindings and tries its next option.
class Next {
 public:
  template <class Function>
  Next(const Function& function)
      : function_(&function), call_([](const void* erased) { return (*static_cast<const Function*>(erased))(); }) {}

  bool operator()() const { return call_(function_); }

 private:
  const void* function_;
  bool (*call_)(const void*);
};

// Steps `k` to `count`, one after the other.
template <class Step>
bool each(size_t k, size_t count, const Step& step, Next next) {
  return k == count ? next() : step(k, [&] { return each(k + 1, count, step, next); });
}

// The operands that a commutative node has given out so far.
struct Taken {
  size_t index;
  const Taken* earlier;
};

bool has(const Taken* taken, size_t index) { return taken && (taken->index == index || has(taken->earlier, index)); }

// Without those that are left out at the end.
size_t operand_count(const Node& node) {
  size_t count = node.operand_count();
  while (count > 0 && !node.operand(count - 1)) --count;
  return count;
}

const Attribute* default_of(const Node& node, Name attribute) {
  const Schema* schema = find_schema(node.op());
  return schema ? schema->defaults.find(attribute.text()) : nullptr;
}

// A quick test that most misses fail: each op that the pattern demands of an operand is there, a few levels up.
bool has_wanted_producers(const Pattern& pattern, const NodePattern& wanted, const Node& found, int levels) {
  return levels == 0 || std::ranges::all_of(wanted.operands, [&](Var var) {
           if (!var) return true;
           const Variable& operand = pattern[var];
           if (operand.kind != Variable::Kind::Value || operand.presence != Presence::Required || !operand.producer ||
               !operand.options.empty())
             return true;
           const NodePattern& source = pattern[operand.producer].node;
           return std::ranges::any_of(found.inputs(), [&](const Use* use) {
             const Node* producer = use->value() ? use->value()->producer() : nullptr;
             return producer && admits_op(source, *producer) &&
                    has_wanted_producers(pattern, source, *producer, levels - 1);
           });
         });
}

}  // namespace

class Matcher::Search {
 public:
  Search(Matcher& matcher, const Visit& visit)
      : matcher_(matcher), pattern_(*matcher.pattern_), match_(matcher.match_), visit_(visit) {}

  bool run() {
    return goal(matcher_.plan_->root, *match_.root, [&] { return other_goals(); });
  }

 private:
  template <class Reason>
  bool miss(const Node& node, const Reason& reason, Explain needed = Explain::Everything) {
    std::optional<Miss>& nearest = matcher_.miss_;
    if (matcher_.explain_ >= needed && (!nearest || progress_ > nearest->progress)) {
      nearest = {match_.root, &node, reason(), progress_};
    }
    return false;
  }

  // A pattern's choices multiply. One that looks along uses, or for a part apart, may have to pass the whole graph.
  void spend(size_t steps) {
    constexpr size_t kBase = 1'000'000;
    constexpr size_t kPerNode = 100;
    steps_ += steps;
    if (steps_ <= kBase || steps_ <= kBase + kPerNode * match_.root->graph().nodes().size()) return;
    throw SearchTooLong(str("at {}, the pattern has too many ways to match: the search was given up after {} steps",
                            describe(*match_.root), steps_ - steps));
  }

  bool is_bound(Var var) const { return !std::holds_alternative<std::monostate>(match_[var]); }

  // Whether a node or a port already stands for another variable.
  template <class T>
  bool is_taken(T* part) const {
    return std::ranges::any_of(match_.bindings, [&](const Binding& binding) {
      return std::holds_alternative<T*>(binding) && std::get<T*>(binding) == part;
    });
  }

  // No variable takes anything.
  bool bind(Var var, Binding found, const Place& place, Next next) {
    if (!var) return next();
    spend(1);
    const Variable& variable = pattern_[var];
    Binding& slot = match_.bindings[var.index];
    if (is_bound(var)) {
      if (same_binding(slot, found)) return next();
      return miss(place.node, [&] { return explain_clash(place, variable, slot, found); });
    }
    if (const std::string* wanted = unmet_demand(variable, found)) {
      return miss(place.node, [&] { return explain_demand(place, *wanted, found); });
    }
    constexpr size_t kWeightOfNode = 16;
    const size_t weight = variable.kind == Variable::Kind::Node ? kWeightOfNode : 1;
    slot = std::move(found);
    progress_ += weight;
    const bool is_ended = shape(variable, slot, place, [&] { return definition(variable, slot, place, next); });
    progress_ -= weight;
    slot = {};
    return is_ended;
  }

  bool value(Var var, Value* found, const Place& place, Next next) {
    return bind(var, found ? Binding(found) : Absent(), place, next);
  }

  bool shape(const Variable& variable, const Binding& found, const Place& place, Next next) {
    if (!variable.shape || !std::holds_alternative<Value*>(found)) return next();
    const auto& sizes = std::get<Value*>(found)->shape();
    if (!sizes || sizes->size() != variable.shape->size()) {
      return miss(place.node, [&] { return explain_demand(place, str("of rank {}", variable.shape->size()), found); });
    }
    const auto size = [&](size_t k, Next then) { return bind((*variable.shape)[k], (*sizes)[k], place, then); };
    return each(0, sizes->size(), size, next);
  }

  // What the pattern says of where a newly bound variable comes from.
  bool definition(const Variable& variable, const Binding& found, const Place& place, Next next) {
    if (variable.kind == Variable::Kind::Node) return parts(variable.node, *std::get<Node*>(found), next);
    if (!variable.options.empty()) {
      return std::ranges::any_of(variable.options, [&](Var option) { return bind(option, found, place, next); });
    }
    // A node may give an empty run of outputs.
    if (!variable.producer || (is_bound(variable.producer) && !first_value(found))) return next();
    Node* producer = first_value(found) ? first_value(found)->producer() : nullptr;
    return node(variable.producer, producer, place, next);
  }

  bool node(Var var, Node* found, const Place& place, Next next) {
    const NodePattern& wanted = pattern_[var].node;
    if (!found || !admits_op(wanted, *found)) {
      return miss(place.node, [&] { return explain_op(place, wanted, found); });
    }
    if (!is_bound(var) && is_taken(found)) {
      return miss(*found, [] { return "it would have to match two of the pattern's nodes"; });
    }
    return bind(var, found, place, next);
  }

  // Operands come first: most misses lie there, and are found without copying an attribute.
  bool parts(const NodePattern& wanted, Node& found, Next next) {
    const bool has_ports = !found.bodies().empty() && (found.is("Loop") || found.is("If"));
    if (!found.bodies().empty() && !has_ports) return miss(found, [] { return "its bodies are not accounted for"; });
    const auto one_port = [&](size_t k, Next then) { return port(wanted.ports[k], found, then); };
    const auto rest = [&] {
      return attributes(wanted, found, [&] {
        return has_ports ? each(0, wanted.ports.size(), one_port, next) : outputs(wanted, found, next);
      });
    };
    const OpDefinition* op = found.operand_count() > 1 ? find_op(found.op()) : nullptr;
    if (op && op->is_commutative) return operands_in_any_order(wanted.operands, found, nullptr, {}, rest);
    return operands(wanted.operands, found, 0, rest);
  }

  bool is_run(Var var) const { return pattern_[var].kind == Variable::Kind::Values; }

  bool extra_operand(const Node& found, size_t index) {
    return miss(found, [&] { return str("operand {} is not accounted for", index); });
  }

  bool operands(std::span<const Var> wanted, Node& found, size_t at, Next next) {
    const size_t count = std::max(at, operand_count(found));
    if (wanted.empty()) return at == count ? next() : extra_operand(found, count - 1);
    const Place place{found, "operand", at};
    if (!is_run(wanted[0])) {
      return value(wanted[0], found.operand(at), place,
                   [&] { return operands(wanted.subspan(1), found, at + 1, next); });
    }
    for (size_t end = wanted.size() == 1 ? count : at; end <= count; ++end) {
      Values run;
      for (size_t k = at; k < end; ++k) run.push_back(found.operand(k));
      if (bind(wanted[0], std::move(run), place, [&] { return operands(wanted.subspan(1), found, end, next); })) {
        return true;
      }
    }
    return false;
  }

  // Single operands choose first. The first run takes what is left, and any other is empty.
  bool operands_in_any_order(std::span<const Var> wanted, Node& found, const Taken* taken, Var run, Next next) {
    if (wanted.empty()) return leftover_operands(found, taken, run, next);
    const Var first = wanted[0];
    const auto rest = [&](const Taken* now, Var rest_run) {
      return operands_in_any_order(wanted.subspan(1), found, now, rest_run, next);
    };
    if (is_run(first)) {
      return run ? bind(first, Values(), {found, "the operands"}, [&] { return rest(taken, run); })
                 : rest(taken, first);
    }
    bool has_options = false;
    for (size_t k = 0; k < found.operand_count(); ++k) {
      if (has(taken, k)) continue;
      has_options = true;
      const Taken now{k, taken};
      if (value(first, found.operand(k), {found, "operand", k}, [&] { return rest(&now, run); })) return true;
    }
    if (has_options && pattern_[first].presence == Presence::Required) return false;
    return value(first, nullptr, {found, "operand", found.operand_count()}, [&] { return rest(taken, run); });
  }

  bool leftover_operands(Node& found, const Taken* taken, Var run, Next next) {
    Values left;
    for (size_t k = 0; k < found.operand_count(); ++k) {
      if (has(taken, k) || !found.operand(k)) continue;
      if (!run) return extra_operand(found, k);
      left.push_back(found.operand(k));
    }
    if (run && is_bound(run) && std::ranges::is_permutation(left, match_.values(run))) return next();
    return bind(run, std::move(left), {found, "the operands"}, next);
  }

  bool outputs(const NodePattern& wanted, Node& found, Next next) {
    const auto given = found.outputs();
    const bool ends_in_run = !wanted.outputs.empty() && is_run(wanted.outputs.back());
    const size_t single = wanted.outputs.size() - ends_in_run;
    if (given.size() < single || (given.size() > single && !ends_in_run)) {
      return miss(found, [&] { return str("its number of outputs is {}, not {}", given.size(), single); });
    }
    const auto output = [&](size_t k, Next then) {
      Binding taken = k < single ? Binding(given[k]) : Values(given.begin() + k, given.end());
      return bind(wanted.outputs[k], std::move(taken), {found, "output", k}, then);
    };
    return each(0, wanted.outputs.size(), output, next);
  }

  bool attributes(const NodePattern& wanted, const Node& found, Next next) {
    Attributes others;
    for (const Attributes::Entry& entry : found.attributes()) {
      if (std::ranges::contains(wanted.attributes, entry.first, &AttributePatterns::value_type::first)) continue;
      if (wanted.other_attributes) {
        others.set(entry.first, entry.second);
      } else if (const Attribute* usual = default_of(found, entry.first); !usual || !identical(*usual, entry.second)) {
        return miss(found, [&] { return str("attribute {} is not accounted for", show(entry)); });
      }
    }
    const auto listed = [&](size_t k, Next then) {
      const auto& [name, var] = wanted.attributes[k];
      const Attribute* attribute = found.attributes().find(name.text());
      if (!attribute) attribute = default_of(found, name);
      return bind(var, attribute ? Binding(*attribute) : Absent(), {found, "attribute", {}, name.text()}, then);
    };
    return each(0, wanted.attributes.size(), listed, [&] {
      return bind(wanted.other_attributes, others, {found, "the other attributes"}, [&] {
        return wanted.op_name ? bind(wanted.op_name, Attribute(found.op().text()), {found, "the op"}, next) : next();
      });
    });
  }

  bool port(const PortPattern& wanted, Node& owner, Next next) {
    for (Port* found : owner.ports()) {
      if (found->role() != wanted.role || is_taken(found)) continue;
      if (bind(wanted.self, found, {owner, "port", {}, name_of(wanted.role)},
               [&] { return port_options(wanted, *found, [&] { return port_values(wanted, *found, next); }); })) {
        return true;
      }
    }
    return miss(owner, [&] { return str("it has no {} port left to match", name_of(wanted.role)); });
  }

  bool port_options(const PortPattern& wanted, const Port& found, Next next) {
    const int64_t axis = has_axis(found.role()) ? normalized_axis(found).value_or(found.axis()) : 0;
    const std::tuple<Var, int64_t, std::string_view> options[] = {{wanted.axis, axis, "axis"},
                                                                  {wanted.reverse, found.reverse(), "reverse"},
                                                                  {wanted.as_vector, found.spec().as_vector, "vector"}};
    const auto option = [&](size_t k, Next then) {
      const auto& [var, number, name] = options[k];
      if (var || number == 0) return bind(var, Attribute(number), {found.node(), "a port's", {}, name}, then);
      return miss(found.node(),
                  [&] { return str("{}={} of a {} port is not accounted for", name, number, name_of(found.role())); });
    };
    return each(0, std::size(options), option, next);
  }

  bool port_values(const PortPattern& wanted, const Port& found, Next next) {
    const auto at = [&](std::string_view part) { return Place{found.node(), part, {}, name_of(found.role())}; };
    const auto parameter = [&](size_t k, Next then) {
      return value(wanted.parameters[k], found.parameter(k), at("the parameter of"), then);
    };
    const auto result = [&](size_t k, Next then) {
      return value(wanted.results[k], found.result(k), at("the result of"), then);
    };
    return value(wanted.output, found.output(), at("the output of"), [&] {
      return value(wanted.input, found.input(), at("the input of"), [&] {
        return each(0, wanted.parameters.size(), parameter,
                    [&] { return each(0, wanted.results.size(), result, next); });
      });
    });
  }

  bool goal(Var var, Node& found, Next next) {
    const Place place{found, "it"};
    if (pattern_[var].kind == Variable::Kind::Node) return node(var, &found, place, next);
    return std::ranges::any_of(found.outputs(), [&](Value* output) { return value(var, output, place, next); });
  }

  const Graph& graph_of(const Goal& open) const {
    return open.owner ? match_.node(open.owner)->body(open.body) : match_.root->graph();
  }

  // Those that a bound value leads to come first.
  bool other_goals() {
    const auto rest = [&] { return other_goals(); };
    const Goal* apart = nullptr;
    for (const Goal& open : matcher_.plan_->goals) {
      if (is_bound(open.var) || (open.owner && !is_bound(open.owner))) continue;
      const auto candidates = candidates_by_use(pattern_, open.var, match_);
      if (!candidates) {
        apart = apart ? apart : &open;
        continue;
      }
      const auto matches = [&](Node* node) { return &node->graph() == &graph_of(open) && goal(open.var, *node, rest); };
      return std::ranges::any_of(*candidates, matches) || not_found(open);
    }
    return apart ? goal_apart(*apart, rest) || not_found(*apart) : guards();
  }

  // VF2 proposes where the goal's nodes lie, and the search checks all else.
  bool goal_apart(const Goal& open, Next next) {
    auto [vars, sketch] = sketch_of(pattern_, open.var);
    sketch.vertex_fits = [this, fits = std::move(sketch.vertex_fits)](size_t vertex, const Node& node) {
      spend(1);
      return fits(vertex, node);
    };
    std::vector<Node*> nodes;
    for (Node& node : graph_of(open).nodes()) {
      if (vars.empty() && goal(open.var, node, next)) return true;
      if (std::ranges::any_of(vars, [&](Var var) { return admits_op(pattern_[var].node, node); }))
        nodes.push_back(&node);
    }
    return !vars.empty() && for_each_embedding(sketch, nodes, [&](std::span<Node* const> images) {
      return each(0, vars.size(), [&](size_t k, Next then) { return goal(vars[k], *images[k], then); }, next);
    });
  }

  bool not_found(const Goal& open) {
    return miss(open.owner ? *match_.node(open.owner) : *match_.root, [&] {
      return str("no {} {} fits", show_ops(pattern_[open.var].node), open.owner ? "in its body" : "beside it");
    });
  }

  // A match that fails a guard is nearer than any other miss.
  bool guards() {
    constexpr size_t kWeightOfGuard = size_t{1} << 20;
    spend(match_.bindings.size());
    const size_t before = progress_;
    const bool all_hold = std::ranges::all_of(pattern_.guards(), [&](const Guard& guard) {
      progress_ += kWeightOfGuard;
      if (guard.holds(match_)) return true;
      if (matcher_.explain_ == Explain::Guards && UnheardReasons::now()) return false;
      return miss(*match_.root, [&] { return guard.explain(match_); }, Explain::Guards);
    });
    progress_ = before;
    return all_hold && visit_(match_);
  }

  Matcher& matcher_;
  const Pattern& pattern_;
  Match& match_;
  const Visit& visit_;
  size_t progress_ = 0;
  size_t steps_ = 0;
};

Matcher::Matcher(const Pattern& pattern, Explain explain)
    : pattern_(&pattern), plan_(std::make_shared<Plan>(plan_of(pattern))), explain_(explain) {
  match_.bindings.resize(pattern.variables().size());
}

const std::vector<Name>& Matcher::root_ops() const { return plan_->root_ops; }

bool Matcher::search(Node& root, const Visit& visit) {
  if (!root_ops().empty() && !std::ranges::contains(root_ops(), root.op())) return false;
  constexpr int kLevelsAhead = 3;
  const Variable& first = (*pattern_)[plan_->root];
  if (explain_ != Explain::Everything && first.kind == Variable::Kind::Node &&
      !has_wanted_producers(*pattern_, first.node, root, kLevelsAhead)) {
    return false;
  }
  match_.root = &root;
  try {
    return Search(*this, visit).run();
  } catch (...) {
    std::ranges::fill(match_.bindings, Binding());
    throw;
  }
}

std::optional<Match> Matcher::match(Node& root) {
  std::optional<Match> first;
  search(root, [&](const Match& found) {
    first = found;
    return true;
  });
  return first;
}

Matches find_matches(const Pattern& pattern, const Graph& graph) {
  Matches matches;
  Matcher matcher(pattern, Matcher::Explain::Everything);
  std::set<std::set<const void*>> covered;
  const Matcher::Visit keep_if_new = [&](const Match& match) {
    std::set<const void*> parts{match.root};
    for (const Binding& binding : match.bindings) {
      if (const auto* node = std::get_if<Node*>(&binding)) parts.insert(*node);
      if (const auto* port = std::get_if<Port*>(&binding)) parts.insert(*port);
    }
    if (covered.insert(std::move(parts)).second) matches.found.push_back(match);
    return false;
  };
  for_each_node(graph, [&](Node& node) { matcher.search(node, keep_if_new); });
  if (matches.found.empty()) matches.nearest_miss = matcher.take_miss();
  return matches;
}

}  // namespace regraft
