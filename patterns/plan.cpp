#include "regraft/patterns/plan.h"

#include <algorithm>
#include <map>

#include "regraft/core/error.h"

namespace regraft {
namespace {

using Nodes = std::vector<Node*>;

// A node stands for all its outputs.
Var statement_of(const Pattern& pattern, Var var) { return pattern[var].producer ? pattern[var].producer : var; }

std::vector<Goal> goals_of(const Pattern& pattern) {
  const auto count = static_cast<int>(pattern.variables().size());
  std::vector<Goal> goals(count);
  for (int k = 0; k < count; ++k) {
    if (pattern[{k}].kind == Variable::Kind::Node || !pattern[{k}].options.empty()) goals[k].var = {k};
  }
  const auto goal_of = [&](Var var) -> Goal& { return goals[statement_of(pattern, var).index]; };
  for (int k = 0; k < count; ++k) {
    const Variable& variable = pattern[{k}];
    Vars read = variable.producer ? Vars() : pattern.sources({k});
    for (const PortPattern& port : variable.node.ports) read.append_range(port.results);
    for (const Var var : read) {
      if (var) goal_of(var).var = {};
    }
    for (size_t body = 0; body < variable.node.bodies.size(); ++body) {
      for (const Var var : variable.node.bodies[body]) goal_of(var) = {goal_of(var).var, {k}, body};
    }
  }
  std::erase_if(goals, [](const Goal& goal) { return !goal.var; });
  return goals;
}

std::vector<Name> ops_of(const Pattern& pattern, Var root) {
  std::vector<Name> ops;
  Vars open{root};
  for (size_t next = 0; next < open.size(); ++next) {
    const Variable& variable = pattern[statement_of(pattern, open[next])];
    if (variable.options.empty() && variable.node.ops.empty()) return {};
    ops.append_range(variable.node.ops);
    for (const Var option : variable.options) {
      if (!std::ranges::contains(open, option)) open.push_back(option);
    }
  }
  return ops;
}

// Walks from the bound values up to a goal. Each list holds all that its variable could stand for, and maybe more.
class Climb {
 public:
  Climb(const Pattern& pattern, const Match& match) : pattern_(pattern), match_(match) {}

  std::optional<Nodes> nodes(Var var) {
    if (Node* node = match_.node(var)) return Nodes{node};
    std::optional<Nodes> fewest;
    for (const Var source : pattern_.sources(var)) {
      const auto& read = values(source);
      if (!read) continue;
      Nodes users;
      for (const Value* value : *read) {
        for (const Use& use : value->uses()) {
          if (use.user() && admits_op(pattern_[var].node, *use.user())) users.push_back(use.user());
        }
      }
      if (!fewest || users.size() < fewest->size()) fewest = in_order(std::move(users));
    }
    return fewest;
  }

  const std::optional<Values>& values(Var var) {
    const auto known = values_.find(var.index);
    return known != values_.end() ? known->second : values_.emplace(var.index, find_values(var)).first->second;
  }

  // So that no result depends on the order of a use list.
  static Nodes in_order(Nodes nodes) {
    std::ranges::sort(nodes, {}, &Node::position);
    nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
    return nodes;
  }

 private:
  std::optional<Values> find_values(Var var) {
    const Variable& variable = pattern_[var];
    if (Value* value = match_.value(var)) return Values{value};
    if (const Values run = match_.values(var); !run.empty() && run[0]) return Values{run[0]};
    if (variable.presence != Presence::Required || variable.kind == Variable::Kind::Values) return std::nullopt;
    Values found;
    if (variable.producer) {
      const auto producers = nodes(variable.producer);
      if (!producers) return std::nullopt;
      for (const Node* producer : *producers) found.append_range(producer->outputs());
      return found;
    }
    for (const Var option : variable.options) {
      if (!values(option)) return std::nullopt;
      for (Value* value : *values(option)) {
        if (!std::ranges::contains(found, value)) found.push_back(value);
      }
    }
    return variable.options.empty() ? std::nullopt : std::optional(found);
  }

  const Pattern& pattern_;
  const Match& match_;
  std::map<int, std::optional<Values>> values_;
};

}  // namespace

Plan plan_of(const Pattern& pattern) {
  // The search recurses once for each.
  constexpr size_t kMaxVariables = 2000;
  require(pattern.variables().size() <= kMaxVariables, "a pattern may have at most {} parts", kMaxVariables);
  Plan plan{.goals = goals_of(pattern)};
  const auto root = std::ranges::find_last(plan.goals, Var(), &Goal::owner).begin();
  require(root != plan.goals.end(), "a pattern needs at least one op");
  plan.root = root->var;
  plan.root_ops = ops_of(pattern, plan.root);
  plan.goals.erase(root);
  return plan;
}

std::optional<Nodes> candidates_by_use(const Pattern& pattern, Var goal, const Match& match) {
  Climb climb(pattern, match);
  if (pattern[goal].kind == Variable::Kind::Node) return climb.nodes(goal);
  if (!climb.values(goal)) return std::nullopt;
  Nodes producers;
  for (const Value* value : *climb.values(goal)) {
    if (value->producer()) producers.push_back(value->producer());
  }
  return Climb::in_order(std::move(producers));
}

std::pair<Vars, Sketch> sketch_of(const Pattern& pattern, Var goal) {
  Vars vars;
  Sketch sketch;
  if (pattern[goal].kind == Variable::Kind::Node) vars.push_back(goal);
  for (size_t user = 0; user < vars.size(); ++user) {
    for (const Var source : pattern.sources(vars[user])) {
      const Var producer = pattern[source].producer;
      if (!producer || pattern[source].kind == Variable::Kind::Values) continue;
      const size_t vertex = std::ranges::find(vars, producer) - vars.begin();
      if (vertex == vars.size()) vars.push_back(producer);
      sketch.edges.push_back({vertex, user});
    }
  }
  sketch.vertex_count = vars.size();
  sketch.vertex_fits = [&pattern, vars](size_t vertex, const Node& node) {
    return admits_op(pattern[vars[vertex]].node, node);
  };
  return {std::move(vars), std::move(sketch)};
}

bool admits_op(const NodePattern& pattern, const Node& node) {
  return pattern.ops.empty() ? node.bodies().empty() : std::ranges::contains(pattern.ops, node.op());
}

}  // namespace regraft
