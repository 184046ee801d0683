// What counts only on the last trip, and follows from the final state, is computed once after the loop.
//
//   Loop { next h = g -> h_end; last MatMul(g, w) -> y }   =>   Loop { next h = g -> h_end }; y = MatMul(h_end, w)
#include <algorithm>

#include "regraft/core/op.h"
#include "regraft/passes/batching/moves.h"
#include "regraft/passes/batching/outside.h"

namespace regraft::passes {
namespace {

// What the body's values are on the last trip, as far as the loop's inputs and final states tell.
ValueMap copy_last_trip(Node& loop, Patch& patch) {
  ValueMap outer;
  for (const Port* port : loop.ports()) {
    if (port->role() == Role::Invariant) outer[port->parameter()] = port->input();
    if (port->role() == Role::Carry && port->parameter()->is_used()) outer.emplace(port->result(), port->output());
  }
  const auto is_known = [&](const Value* value) { return outer.contains(value); };
  const auto can_read = [&](const Use* use) { return !use->value() || is_known(use->value()); };
  for (const Node& node : loop.body().nodes()) {
    if (node.is("Constant")) {
      outer.emplace(node.output(), node.output());
    } else if (is_pure(node) && std::ranges::all_of(node.inputs(), can_read) &&
               std::ranges::none_of(node.outputs(), is_known)) {
      patch.copy(node, loop.graph(), outer);
    }
  }
  return outer;
}

}  // namespace

Outcome finish_after_loop(Node& loop, Patch& patch, bool runs) {
  // A carry that nothing reads is a last value too, once a trip has been made.
  const auto is_last = [&](const Port* port) {
    return port->role() == Role::Last || (runs && port->role() == Role::Carry && !port->parameter()->is_used());
  };
  std::vector<Port*> lasts;
  std::ranges::copy_if(loop.ports(), std::back_inserter(lasts), is_last);
  if (lasts.empty()) return declined();
  const ValueMap outer = copy_last_trip(loop, patch);
  std::erase_if(lasts, [&](const Port* port) { return !outer.contains(port->result()); });
  if (lasts.empty()) return declined("no last value follows from the final state");
  for (Port* port : lasts) {
    patch.replace(port->output(), outer.at(port->result()));
    patch.remove(*port);
  }
  erase_unused(loop.body(), patch);
  return applied();
}

}  // namespace regraft::passes
