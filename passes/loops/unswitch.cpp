#include "regraft/core/ops/operands.h"
#include "regraft/passes/branches/inlining.h"
#include "regraft/passes/loops/family.h"

namespace regraft::passes {
namespace {

// Each copy of the loop is given the answer as a constant, which then removes its If.
void choose_before(Node& loop, Value* condition, Patch& patch) {
  Node& choice = patch.add_if(loop.graph(), condition);
  ValueMap values[2];
  for (const size_t k : {0, 1}) {
    for (const Use* use : loop.inputs()) values[k][use->value()] = use->value();
    values[k][condition] = patch.constant(Tensor::scalar(k == 0).reshaped(Ints(*condition->rank(), 1)));
    patch.copy(loop, choice.body(k), values[k]);
  }
  take_over_outputs(patch, choice, loop, values[0], values[1]);
  patch.erase(loop);
}

//   Loop { a; If(p) { b } else { c } }   =>   If(p) { Loop { a; b } } else { Loop { a; c } }
//
// The copies share their weights.
Outcome unswitch_loop(Node& loop, Patch& patch) {
  // Enough for a recurrent cell, which can be raised once the If is gone.
  constexpr int64_t kMaxCopied = 32;
  for (const Port* port : loop.ports(Role::Invariant)) {
    if (known_count(port->input()) != 1 || known_int(port->input())) continue;
    int64_t decided = 0;
    for (const Use& use : port->parameter()->uses()) {
      const Node* user = use.user();
      if (user && user->is("If") && !use.port()) decided += 1 + count_nodes(user->body(0)) + count_nodes(user->body(1));
    }
    if (decided == 0) continue;
    if (count_nodes(loop.body()) - decided > kMaxCopied) return declined("too much of the body would be copied");
    choose_before(loop, port->input(), patch);
    return applied();
  }
  return declined();
}

}  // namespace

Pass unswitch_loops() {
  return {
      .name = "unswitch-loops",
      .summary = "Move an If whose condition never changes out of a small loop",
      .group = "unroll",
      .rewrites = [](const PassOptions&) { return std::vector<Rewrite>{{"unswitch-loop", {"Loop"}, unswitch_loop}}; }};
}

}  // namespace regraft::passes
