// Loops and branches that the user forbids, and SequenceMap.
#include "regraft/core/control_flow.h"

#include <algorithm>

#include "regraft/core/forbidding.h"
#include "regraft/core/op.h"
#include "regraft/passes/branches/inlining.h"
#include "regraft/passes/building.h"
#include "regraft/passes/conditional/lower.h"
#include "regraft/passes/loops/unroll.h"
#include "regraft/passes/lowering/builder.h"
#include "regraft/passes/lowering/family.h"

namespace regraft::passes {
namespace {

using lowering::Builder;
using lowering::Results;

// A Scan that alone is forbidden becomes a Loop instead.
Outcome unroll_forbidden_loop(Node& loop, Patch& patch) {
  const Target& target = patch.target();
  return std::ranges::contains(target.forbidden_ops, "Loop") && is_forbidden(loop, target) ? unroll_loop(loop, patch)
                                                                                           : declined();
}

// Both branches run. What is known within one may not hold outside it, so the copies are asked whether they can fail.
Results select_results(Builder& b) {
  const Node& node = b.node();
  require(is_pure(node), "a branch is not pure");
  ValueMap branches[2];
  for (size_t k = 0; k < 2; ++k) {
    copy_branch(b.patch(), node, k, node.graph(), branches[k]);
    for (const Node& inner : node.body(k).nodes()) {
      if (inner.outputs().empty()) continue;
      require(!can_fail(*branches[k].at(inner.output())->producer()), "{} may fail in the branch that is not taken",
              describe(inner));
    }
  }
  Value* condition = b.reshape(b.in(), b.list({}));
  Values results;
  for (const Value* output : node.outputs()) {
    results.push_back(output->is_used()
                          ? conditional::flat_choice(b, condition, branches[0].at(output), branches[1].at(output))
                          : nullptr);
  }
  return results;
}

Outcome inline_forbidden_branch(Node& node, Patch& patch) {
  const auto truth = is_forbidden(node, patch.target()) ? known_truth(node.operand(0)) : std::nullopt;
  if (!truth) return declined();
  replace_with_branch(patch, node, *truth ? 0 : 1);
  return applied();
}

Results map_by_loop(Builder& b) {
  const Node& node = b.node();
  Patch& patch = b.patch();
  Node& loop = patch.add_loop(node.graph(), b.op("SequenceLength", {b.in()}));
  Builder body = b.within(loop.body());
  Value* trip = iteration_of(patch, loop);
  ValueMap values;
  for (const Port* port : node.ports()) values[port->parameter()] = port->input();
  require(node.body().inputs().size() == node.operand_count(), "its body does not take its operands");
  for (size_t k = 0; k < node.operand_count(); ++k) {
    require(b.in(k)->type().kind != Type::Kind::Unknown, "the type of an operand is unknown");
    values[node.body().inputs()[k].value] = b.in(k)->type().item ? body.op("SequenceAt", {b.in(k), trip}) : b.in(k);
  }
  patch.copy_nodes(node.body(), loop.body(), values);
  Values results;
  for (const GraphOutput& output : node.body().outputs()) {
    Value* item = values.at(output.value());
    require(is_known(item->element_type()), "the type of a result is unknown");
    Value* empty = b.op("SequenceEmpty", {}, {{"dtype", static_cast<int64_t>(item->element_type())}});
    const Port& items = patch.add_port(loop, {Role::Carry}, empty);
    patch.set(*items.result_uses()[0], body.op("SequenceInsert", {items.parameter(), item}));
    results.push_back(items.output());
  }
  return results;
}

}  // namespace

Pass lower_control_flow() {
  return {.name = "lower-control-flow",
          .summary = "Unroll forbidden loops, and choose between the results of a forbidden If with Select",
          .group = std::string(kLegalizeGroup),
          .before = {"legalize-loops"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{std::string(kUnrollForbiddenLoop), {"Loop"}, unroll_forbidden_loop},
                                        {"inline-forbidden-branch", {"If"}, inline_forbidden_branch},
                                        lowering::to_rewrite({"lower-if", {"If"}, select_results}),
                                        lowering::to_rewrite({"lower-sequence-map", {"SequenceMap"}, map_by_loop})};
          }};
}

}  // namespace regraft::passes
