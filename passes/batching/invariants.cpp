// What every trip computes alike is computed once.
//
//   Loop { invariant k -> p; use(Exp(p)) }   =>   Loop { invariant Exp(k) -> e; use(e) }
//
// An inner loop settles first, so work climbs out of a nest one level at a time.
#include <algorithm>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/op.h"
#include "regraft/passes/batching/moves.h"

namespace regraft::passes {
namespace {

// Sequences stay, as runtimes update them in place.
bool gives_tensors(const Node& node) {
  return std::ranges::none_of(node.outputs(), [](const Value* output) { return output->type().item != nullptr; });
}

}  // namespace

Outcome hoist_invariants(Node& loop, Patch& patch, bool runs) {
  ValueMap outer;
  for (const Port* port : loop.ports(Role::Invariant)) outer[port->parameter()] = port->input();
  const auto is_outer = [&](const Use* use) {
    return !use->value() || use->value()->constant() || outer.contains(use->value());
  };
  Outcome outcome = declined();
  std::vector<Node*> hoisted;
  for (Node& node : loop.body().nodes()) {
    if (node.is("Constant") || !std::ranges::all_of(node.inputs(), is_outer) || !gives_tensors(node)) continue;
    if (!is_pure(node)) {
      outcome = declined(str("{} is random or unknown", describe(node)));
    } else if (!runs && can_fail(node)) {
      outcome = declined(str("{} may fail, and the loop may not run", describe(node)));
    } else {
      for (const Use* use : node.inputs()) outer.emplace(use->value(), use->value());
      patch.copy(node, loop.graph(), outer);
      // Runtimes fuse a DequantizeLinear into its user, so each side of the loop keeps its own.
      if (!node.is("DequantizeLinear")) hoisted.push_back(&node);
    }
  }
  for (Node* node : std::views::reverse(hoisted)) {
    for (Value* output : node->outputs()) patch.replace(output, outer.at(output));
    patch.erase(*node);
  }
  return hoisted.empty() ? outcome : applied();
}

}  // namespace regraft::passes
