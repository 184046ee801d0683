#include "regraft/core/control_flow.h"
#include "regraft/passes/branches/family.h"
#include "regraft/passes/branches/inlining.h"

namespace regraft::passes {
namespace {

Outcome inline_constant_if(Node& node, Patch& patch) {
  const auto truth = known_truth(node.operand(0));
  if (!truth) return declined();
  replace_with_branch(patch, node, *truth ? 0 : 1);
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
