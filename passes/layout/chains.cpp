// Runs of Transposes become one node or none.
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/layout/family.h"

namespace regraft::passes {
namespace {

// Rules need the permutation spelt out.
Outcome spell_out_permutation(Node& node, Patch& patch) {
  const auto perm = node.attributes().has("perm") ? std::nullopt : permutation_of(node);
  if (!perm || perm->empty()) return declined();
  patch.replace(node.output(), patch.add("Transpose", {node.operand(0)}, {{"perm", *perm}}));
  return applied();
}

}  // namespace

Pass transpose_chains() {
  return {.name = "transpose-chains",
          .summary = "Merge consecutive Transposes",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return embedded_rules("layout/transposes.rules",
                                  {{"spell-out-permutation", {"Transpose"}, spell_out_permutation}});
          }};
}

}  // namespace regraft::passes
