// A Transpose next to a loop becomes the axis of a port.
//
//   Loop { slice Transpose(x, perm=[1, 0, 2]) -> step, axis=0 }   =>   Loop { slice x -> step, axis=1 }
//
// What the permutation does to the step's own axes is left as a Transpose in the body. Over all trips, that moves what
// the outer one did, so it is allowed only where the outer one goes away or the inner one costs nothing.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/family.h"
#include "regraft/passes/loops/port_axes.h"
#include "regraft/passes/loops/positions.h"

namespace regraft::passes {
namespace {

bool only_feeds_transposes(const Value& value) {
  return std::ranges::all_of(value.uses(), [](const Use& use) { return use.user() && use.user()->is("Transpose"); });
}

Outcome slice_through_transpose(Node& loop, Patch& patch) {
  Outcome outcome = declined();
  for (Port* port : loop.ports(Role::Slice)) {
    const Node* outer = port->input()->produced_by("Transpose");
    const auto perm = outer ? permutation_of(*outer) : std::nullopt;
    if (!perm) continue;
    const int64_t axis = normalize_axis(port->axis(), perm->size());
    const Ints inner = without_axis(*perm, axis);
    if (!is_identity(inner) && !only_feeds_transposes(*port->parameter())) {
      if (!port->input()->has_one_use()) {
        outcome = declined("the Transpose has other users, and each step would be transposed as well");
        continue;
      }
      if ((*perm)[axis] == axis) {
        outcome = declined("the Transpose leaves the sliced axis where it is");
        continue;
      }
    }
    if (!survives_slicing(*outer->operand(0), (*perm)[axis], patch.target())) {
      outcome = declined("an axis behind the sliced one may be empty, which the runtime does not survive");
      continue;
    }
    const Port& moved =
        patch.add_port(loop, {Role::Slice, (*perm)[axis], port->reverse()}, outer->operand(0), {}, port);
    patch.replace(port->parameter(), transpose(patch, moved.parameter(), inner));
    patch.remove(*port);
    return applied();
  }
  return outcome;
}

Outcome gather_through(Port& port, Node& outer, const Ints& perm, Patch& patch) {
  Node& loop = port.node();
  const int64_t old_axis = normalize_axis(port.axis(), perm.size());
  const int64_t axis = inverse(perm)[old_axis];
  const Ints inner = port.role() == Role::Stack ? without_axis(perm, axis) : perm;
  if (!is_identity(inner) && !port.result()->produced_by("Transpose")) {
    if (!port.output()->has_one_use()) return declined("the stack has other users, and each step would be transposed");
    if (axis == old_axis) return declined("the Transpose leaves the stacked axis where it is");
  }
  if (!survives_stacking(*port.result(), axis, patch.target())) {
    return declined("a step may be empty, and the runtime survives that only in a stack on axis 0");
  }
  Value* result = transpose(patch, port.result(), inner);
  const Port& moved = patch.add_port(loop, {port.role(), axis, port.reverse()}, nullptr, {result}, &port);
  patch.replace(outer.output(), moved.output());
  patch.erase(outer);
  if (!port.output()->is_used()) patch.remove(port);
  return applied();
}

Outcome stack_through_transpose(Node& node, Patch& patch) {
  Port* port = node.operand(0)->producer() ? node.operand(0)->port() : nullptr;
  const auto perm = port && has_axis(port->role()) ? permutation_of(node) : std::nullopt;
  return perm ? gather_through(*port, node, *perm, patch) : declined();
}

}  // namespace

Pass loop_transposes() {
  return {.name = "loop-transposes",
          .summary = "Turn the Transposes around a loop into the axes on which it slices and stacks",
          .after = {"ports", "transpose-chains"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"slice-through-transpose", {"Loop"}, slice_through_transpose},
                                        {"stack-through-transpose", {"Transpose"}, stack_through_transpose}};
          }};
}

}  // namespace regraft::passes
