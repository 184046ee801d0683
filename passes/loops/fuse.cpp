// Two loops over one range become one, which saves a loop's overhead and the stack between them.
#include <algorithm>
#include <ranges>

#include "regraft/core/control_flow.h"
#include "regraft/core/op.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/branches/inlining.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/loops/family.h"

namespace regraft::passes {
namespace {

bool is_plain(const Node& loop) {
  return !loop.port(Role::Condition) && slices_end_with_the_loop(loop) && effect_of(loop) != Effect::Unknown;
}

// A slice that was cut to the count only restates it.
Dim trips_made(const Node& loop) {
  const Port* slice = loop.port(Role::Slice);
  return slice && is_cut_to_count(*slice) ? max(known_dim(loop.operand(0)), 0) : trip_count(loop);
}

bool comes_from(const Port& port, const Node& loop) { return port.input() && port.input()->producer() == &loop; }

// Whether each trip reads just what the same trip of the other loop wrote.
bool keeps_pace_with_its_source(const Port& port) {
  const Port& source = *port.input()->port();
  return port.role() == Role::Slice && source.role() == Role::Stack && port.reverse() == source.reverse() &&
         normalized_axis(port) && normalized_axis(port) == normalized_axis(source);
}

// The first loop is copied, so one that took in loop after loop would be copied again for each. What is saved is also
// slight beside the work of a large loop.
bool is_too_large(const Node& first, const Node& second) {
  constexpr size_t kMostNodes = 1024;
  constexpr size_t kMostPorts = 64;
  const size_t size = first.body().nodes().size();
  const size_t share = size > 4 * second.body().nodes().size() ? 4 : 1;
  return size > kMostNodes / share || first.ports().size() > kMostPorts / share;
}

const char* obstacle(const Node& first, const Node& second) {
  if (is_too_large(first, second)) return "the first loop is too large to be worth copying";
  if (!is_plain(first) || !is_plain(second)) return "a loop may stop early, or holds an unknown op";
  if (trip_count(first) != trip_count(second) && trips_made(first) != trips_made(second))
    return "the loops may differ in their numbers of trips";
  const auto must_wait = [&](const Port* port) {
    return comes_from(*port, first) && !keeps_pace_with_its_source(*port);
  };
  if (std::ranges::any_of(second.ports(), must_wait) || is_linked_through_others(first, second)) {
    return "the second loop needs the first to have ended";
  }
  return nullptr;
}

// The second takes in the first one's ports, nodes and count.
void fuse(Node& first, Node& second, Patch& patch) {
  const std::vector<Port*> own = std::ranges::to<std::vector>(second.ports());
  patch.set(*second.inputs()[0],
            first.operand(0) && first.port(Role::Slice) ? trips_of(patch, first) : first.operand(0));
  ValueMap values;
  std::vector<Port*> moved;
  for (const Port* port : first.ports()) {
    if (port->role() == Role::Iteration) {
      Value* trip = iteration_of(patch, second);
      values[port->parameter()] = port->spec().as_vector ? as_vector(patch, trip) : trip;
    }
    moved.push_back(port->role() == Role::Iteration ? nullptr : &patch.add_port(second, port->spec(), port->input()));
    if (moved.back() && port->parameter()) values[port->parameter()] = moved.back()->parameter();
  }
  patch.copy_nodes(first.body(), second.body(), values);
  for (Port* port : own) {
    if (!comes_from(*port, first)) continue;
    patch.replace(port->parameter(), values.at(port->input()->port()->result()));
    patch.remove(*port);
  }
  for (size_t k = 0; k < moved.size(); ++k) {
    const Port& port = *first.ports()[k];
    if (!port.result()) continue;
    patch.set(*moved[k]->result_uses()[0], values.at(port.result()));
    patch.replace(port.output(), moved[k]->output());
  }
  patch.erase(first);
}

Outcome fuse_with_earlier_loop(Node& loop, Patch& patch) {
  constexpr int kMaxCandidates = 4;
  Outcome outcome = declined();
  int tried = 0;
  for (Node* other = loop.previous(); other && tried < kMaxCandidates; other = other->previous()) {
    if (!other->is("Loop")) continue;
    ++tried;
    if (const char* reason = obstacle(*other, loop)) {
      outcome = declined(reason);
      continue;
    }
    fuse(*other, loop, patch);
    return applied();
  }
  return outcome;
}

}  // namespace

Pass fuse_loops() {
  return {.name = "fuse-loops",
          .summary = "Fuse loops over one range that are independent, or of which one reads the other step by step",
          .group = "unroll",
          .after = {"unroll-small-loops", "unswitch-loops"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"fuse-with-earlier-loop", {"Loop"}, fuse_with_earlier_loop}};
          }};
}

}  // namespace regraft::passes
