#include "regraft/core/op.h"
#include "regraft/passes/cleanup/family.h"

namespace regraft::passes {
namespace {

// The patch takes with it whatever only this node used.
Outcome remove_dead_node(Node& node, Patch& patch) {
  if (node.is_used()) return declined();
  if (effect_of(node) == Effect::Unknown) return declined("it is unused, but may have effects that regraft cannot see");
  patch.erase(node);
  return applied();
}

}  // namespace

Pass dead_code() {
  return {
      .name = "dead-code",
      .summary = "Remove nodes and constants that nothing uses",
      .rewrites = [](const PassOptions&) { return std::vector<Rewrite>{{"remove-dead-node", {}, remove_dead_node}}; }};
}

}  // namespace regraft::passes
