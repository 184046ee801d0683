// Ports that say less than they seem to: unused ones, duplicates, carries that never change.
#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "regraft/core/control_flow.h"
#include "regraft/core/hash.h"
#include "regraft/core/op.h"
#include "regraft/core/tables.h"
#include "regraft/passes/loops/family.h"

namespace regraft::passes {
namespace {

Value* through_copies(Value* value) {
  while (value && value->produced_by("Identity")) value = value->producer()->operand(0);
  return value;
}

// The outer value that a body value always equals, if it is an invariant parameter; else the value itself.
Value* origin_of(Value* value) {
  value = through_copies(value);
  const Port* port = value->producer() ? nullptr : value->port();
  return port && port->role() == Role::Invariant ? through_copies(port->input()) : value;
}

bool same_value(Value* a, Value* b) {
  a = through_copies(a);
  b = through_copies(b);
  return a == b || (a && b && a->constant() && b->constant() && *a->constant() == *b->constant());
}

// What the used outputs depend on, through any number of trips.
class Liveness {
 public:
  explicit Liveness(const Node& owner) {
    for (const Port* port : owner.ports()) {
      if (port->role() == Role::Condition || (port->output() && port->output()->is_used())) reach(*port);
    }
    for (const auto& body : owner.bodies()) {
      for (const Node& node : body->nodes()) {
        if (!node.is("Constant") && effect_of(node) == Effect::Unknown) reach(node);
      }
    }
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      if (value->producer()) {
        reach(*value->producer());
      } else if (value->port()) {
        reach(*value->port());
      }
    }
  }

  bool contains(const void* node_or_port) const { return live_.contains(node_or_port); }

 private:
  void reach(const Node& node) { follow(&node, node.inputs()); }
  void reach(const Port& port) { follow(&port, port.result_uses()); }

  void follow(const void* user, std::span<Use* const> uses) {
    if (!live_.insert(user).second) return;
    for (const Use* use : uses) {
      if (use->value()) pending_.push_back(use->value());
    }
  }

  FlatSet<const void*> live_;
  Values pending_;
};

// A slice that nothing reads still ends the loop, unless another slice or a count that is no larger does.
bool sets_the_length(const Port& slice) {
  const Node& loop = slice.node();
  const auto is_another_slice = [&](const Port* port) { return port->role() == Role::Slice && port != &slice; };
  if (std::ranges::any_of(loop.ports(), is_another_slice)) return false;
  const auto axis = normalized_axis(slice);
  const auto* count = loop.operand(0) ? &loop.operand(0)->facts.contents : nullptr;
  return !axis || !count || !*count || (*count)->size() != 1 ||
         !provably_less_equal((*count)->front(), (*slice.input()->shape())[*axis]);
}

// Carries that only feed each other are dead too, though each has a use.
Outcome drop_unused_ports(Node& node, Patch& patch) {
  const Liveness live(node);
  for (Port* port : std::ranges::to<std::vector>(node.ports())) {
    if (!live.contains(port) && !(port->role() == Role::Slice && sets_the_length(*port))) patch.remove(*port);
  }
  if (patch.empty()) return declined("every port is needed");
  for (const auto& body : node.bodies()) {
    for (Node* inner = body->nodes().last(); inner;) {
      Node* current = std::exchange(inner, inner->previous());
      if (!live.contains(current)) patch.erase(*current);
    }
  }
  return applied();
}

Outcome drop_true_condition(Node& loop, Patch& patch) {
  Port* condition = loop.port(Role::Condition);
  if (!condition) return declined();
  if (!always_continues(loop)) return declined("the condition may stop the loop");
  if (!loop.operand(0) && !loop.port(Role::Slice)) return declined("nothing else ends the loop");
  Value* parameter = condition->parameter();
  patch.replace(parameter, patch.constant(loop.body(), *parameter->facts.known_tensor()));
  patch.remove(*condition);
  return applied();
}

// A carry that the body hands back untouched, or resets to what it began as, always holds its initial value.
//
//   Loop { carry w0 -> w; use(w); next w = w }   =>   Loop { invariant w0 -> w; use(w) }
//
// After zero trips the result is w0 as well, so the count does not matter.
Outcome drop_unchanged_carry(Node& loop, Patch& patch) {
  for (Port* carry : loop.ports(Role::Carry)) {
    const bool is_unchanged =
        through_copies(carry->result()) == carry->parameter() || same_value(origin_of(carry->result()), carry->input());
    if (!is_unchanged) continue;
    Value* initial = carry->input();
    Value* parameter = carry->parameter();
    patch.replace(carry->output(), initial);
    patch.remove(*carry);
    patch.replace(parameter, initial);
  }
  return patch.empty() ? declined("the body updates every carry") : applied();
}

bool are_duplicates(const Port& a, const Port& b) {
  if (a.spec() != b.spec() || !same_value(a.input(), b.input())) return false;
  return std::ranges::equal(a.result_uses(), b.result_uses(), same_value, &Use::value, &Use::value);
}

size_t hash_of_ends(const Port& port) {
  const auto hash_of = [](Value* end) -> size_t {
    end = through_copies(end);
    return !end ? 0 : end->constant() ? end->constant()->hash() : end->serial();
  };
  return hash_combine(hash_of(port.input()), hash_of(port.result()));
}

// Two carries must agree on the initial value and on the next one: either alone is not enough.
Outcome merge_duplicate_ports(Node& node, Patch& patch) {
  std::unordered_multimap<size_t, const Port*> kept;
  for (Port* port : std::ranges::to<std::vector>(node.ports())) {
    const size_t hash = hash_of_ends(*port);
    const auto [first, last] = kept.equal_range(hash);
    const auto found =
        std::find_if(first, last, [&](const auto& other) { return are_duplicates(*other.second, *port); });
    if (found == last) {
      kept.emplace(hash, port);
      continue;
    }
    const Port& twin = *found->second;
    for (size_t k = 0; k < port->parameters().size(); ++k) patch.replace(port->parameter(k), twin.parameter(k));
    if (port->output()) patch.replace(port->output(), twin.output());
    patch.remove(*port);
  }
  return patch.empty() ? declined("no two ports are alike") : applied();
}

// An output that both branches take from outside, or give as the same constant, does not depend on the condition.
Outcome forward_common_result(Node& node, Patch& patch) {
  for (Port* port : node.ports(Role::Branch)) {
    Value* first = origin_of(port->result(0));
    if (!same_value(first, origin_of(port->result(1)))) continue;
    patch.replace(port->output(), first);
    patch.remove(*port);
  }
  return patch.empty() ? declined() : applied();
}

}  // namespace

Pass ports() {
  return {.name = "ports",
          .summary = "Drop unused ports and dead carries, make unchanged carries invariant, merge duplicates",
          .after = {"constants-into-bodies"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"drop-true-condition", {"Loop"}, drop_true_condition},
                                        {"drop-unchanged-carry", {"Loop"}, drop_unchanged_carry},
                                        {"drop-unused-ports", {"Loop", "If"}, drop_unused_ports},
                                        {"merge-duplicate-ports", {"Loop", "If"}, merge_duplicate_ports},
                                        {"forward-common-result", {"If"}, forward_common_result}};
          }};
}

}  // namespace regraft::passes
