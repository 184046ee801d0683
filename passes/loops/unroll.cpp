// A loop of a known number of trips is written out.
#include "regraft/passes/loops/unroll.h"

#include <algorithm>
#include <unordered_set>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/passes/branches/inlining.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/family.h"

namespace regraft::passes {
namespace {

Value* argument(Patch& patch, const Port& port, int64_t trip, const Values& earlier_results) {
  const Ints shape(port.spec().as_vector, 1);
  switch (port.role()) {
    case Role::Iteration: return patch.constant(Tensor::scalar(trip).reshaped(shape));
    case Role::Condition: return patch.constant(Tensor::scalar(true).reshaped(shape));
    case Role::Slice: break;
    default: return earlier_results.empty() ? port.input() : earlier_results.back();
  }
  Value* position = scalar(patch, trip);
  if (port.reverse()) {
    position = patch.add("Sub", {size_of(patch, port.input(), port.axis()), scalar(patch, trip + 1)});
  }
  return pick(patch, port.input(), port.axis(), position);
}

Value* nothing_gathered(Patch& patch, const Port& port) {
  const Type& type = port.output()->type();
  require(port.role() != Role::Last && type.shape, "an output has no known shape after zero trips");
  Ints shape;
  for (const Dim& size : *type.shape) shape.push_back(size.constant().value_or(0));
  return patch.constant(TensorBuffer(type.element, shape).finish());
}

Value* outcome_of(Patch& patch, const Port& port, Values results) {
  if (results.empty()) return port.role() == Role::Carry ? port.input() : nothing_gathered(patch, port);
  if (!has_axis(port.role())) return results.back();
  if (port.reverse()) std::ranges::reverse(results);
  if (port.role() == Role::Stack) {
    Value* axes = patch.list({normalized_axis(port).value_or(port.axis())});
    for (Value*& step : results) step = patch.add("Unsqueeze", {step, axes});
  }
  return results.size() == 1 ? results[0] : patch.add("Concat", results, {{"axis", port.axis()}});
}

Outcome unroll(Node& loop, Patch& patch, int64_t trips) {
  const auto ports = loop.ports();
  std::vector<Values> results(ports.size());
  ValueMap values;
  for (int64_t trip = 0; trip < trips; ++trip) {
    for (size_t k = 0; k < ports.size(); ++k) {
      if (ports[k]->parameter()) values[ports[k]->parameter()] = argument(patch, *ports[k], trip, results[k]);
    }
    for (const Node& node : loop.body().nodes()) {
      if (trip == 0 || !node.is("Constant")) patch.copy(node, loop.graph(), values);
    }
    for (size_t k = 0; k < ports.size(); ++k) {
      if (ports[k]->result()) results[k].push_back(values.at(ports[k]->result()));
    }
  }
  for (size_t k = 0; k < ports.size(); ++k) {
    Value* output = ports[k]->output();
    if (output && output->is_used()) patch.replace(output, outcome_of(patch, *ports[k], std::move(results[k])));
  }
  patch.erase(loop);
  return applied();
}

// The nodes that one trip leaves behind, once all that follows from constants and the trip number has folded.
int64_t nodes_per_trip(const Node& loop) {
  std::unordered_set<const Value*> variable;
  int64_t count = std::ssize(loop.ports(Role::Stack));
  for (const Port* port : loop.ports()) {
    const bool is_variable =
        port->role() == Role::Carry || (port->role() > Role::Carry && port->input() && !port->input()->constant());
    if (is_variable) variable.insert(port->parameter());
    count += is_variable && port->role() == Role::Slice;
  }
  for (const Node& node : loop.body().nodes()) {
    if (std::ranges::none_of(node.inputs(), [&](const Use* use) { return variable.contains(use->value()); })) continue;
    variable.insert(node.outputs().begin(), node.outputs().end());
    const bool is_decided = node.is("If") && !variable.contains(node.operand(0));
    int64_t inside = 0;
    for (const auto& body : node.bodies())
      inside = is_decided ? std::max(inside, count_nodes(*body)) : inside + count_nodes(*body);
    count += inside + !is_decided;
  }
  return count;
}

Outcome inline_short_loop(Node& loop, Patch& patch) {
  const auto trips = trip_count(loop).constant();
  return trips && *trips <= 1 ? unroll(loop, patch, *trips) : declined();
}

Outcome unroll_small_loop(Node& loop, Patch& patch) {
  constexpr int64_t kMaxTrips = 16;
  constexpr int64_t kFewNodes = 8;
  const auto trips = trip_count(loop).constant();
  if (!trips) return declined();
  const int64_t allowed = std::max(count_nodes(loop.body()) + 1, kFewNodes);
  if (*trips > kMaxTrips || *trips * nodes_per_trip(loop) + std::ssize(loop.ports(Role::Stack)) > allowed) {
    return declined("the graph would grow; the pass unroll-loops does it regardless");
  }
  return unroll(loop, patch, *trips);
}

}  // namespace

Outcome unroll_loop(Node& loop, Patch& patch) {
  constexpr int64_t kMaxNodes = 50'000;
  const auto trips = trip_count(loop).constant();
  if (!trips) return declined("the number of trips is not a constant");
  const int64_t each = count_nodes(loop.body()) + std::ssize(loop.ports()) + 1;
  return *trips > kMaxNodes / each ? declined("that would make over 50000 nodes") : unroll(loop, patch, *trips);
}

Pass short_loops() {
  return {.name = "short-loops",
          .summary = "Inline a loop that makes no trip or one",
          .after = {"ports"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"inline-short-loop", {"Loop"}, inline_short_loop}};
          }};
}

Pass unroll_small_loops() {
  return {.name = "unroll-small-loops",
          .summary = "Unroll a loop of a constant count where that leaves few nodes",
          .group = "unroll",
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"unroll-small-loop", {"Loop"}, unroll_small_loop}};
          }};
}

Pass unroll_loops() {
  return {.name = "unroll-loops",
          .summary = "Unroll every loop of a constant count",
          .group = "unroll",
          .is_default = false,
          .rewrites = [](const PassOptions&) { return std::vector<Rewrite>{{"unroll-loop", {"Loop"}, unroll_loop}}; }};
}

}  // namespace regraft::passes
