#include "regraft/passes/loops/family.h"

namespace regraft::passes {
namespace {

// A constant that every trip, or both branches, see unchanged needs no port.
//
//   w = const; Loop { invariant w -> p; use(p) }   =>   Loop { w = const; use(w) }
//
// One that seeds a carry, is sliced or gives the count is not what the body sees, so it stays. Ports are numbered by
// position, which closes the gap.
Outcome move_constant_into_body(Node& node, Patch& patch) {
  for (Port* port : node.ports(Role::Invariant)) {
    if (!port->input()->constant()) continue;
    for (Value* parameter : port->parameters()) patch.replace(parameter, port->input());
    patch.remove(*port);
  }
  return patch.empty() ? declined("no invariant port takes a constant") : applied();
}

}  // namespace

Pass constants_into_bodies() {
  return {.name = "constants-into-bodies",
          .summary = "Move the constants that feed invariant ports into the body",
          .after = {"constant-branches"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"move-constant-into-body", {"Loop", "If"}, move_constant_into_body}};
          }};
}

}  // namespace regraft::passes
