#include "regraft/core/control_flow.h"
#include "regraft/passes/families.h"

namespace regraft::passes {
namespace {

Outcome inline_constant_if(Node& node, Patch& patch) {
  const auto truth = known_truth(node.operand(0));
  if (!truth) return declined();
  const size_t taken = *truth ? 0 : 1;
  ValueMap values;
  for (const Port* port : node.ports(Role::Invariant)) values[port->parameter(taken)] = port->input();
  patch.copy_nodes(node.body(taken), node.graph(), values);
  for (const Port* port : node.ports(Role::Branch)) patch.replace(port->output(), values.at(port->result(taken)));
  patch.erase(node);
  return applied();
}

}  // namespace

Pass constant_branches() {
  return {.name = "constant-branches",
          .summary = "Replace an If whose condition is known with the branch that it takes",
          .before = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"inline-constant-if", {"If"}, inline_constant_if}};
          }};
}

}  // namespace regraft::passes
