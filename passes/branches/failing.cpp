// A body that fails whenever it runs is not entered on any input that the model accepts.
//
// It cannot just stay: runtimes refuse to load a model with a fault that they can see, and folding shapes around the
// body lets them see more.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/infer.h"
#include "regraft/passes/families.h"

namespace regraft::passes {
namespace {

// A fault leaves the outputs with no shape, so few nodes need to be asked.
bool always_fails(Node& node) {
  if (!node.bodies().empty() || node.outputs().empty() || node.output()->shape()) return false;
  return infer(node).fault.has_value();
}

bool always_fails(const Graph& body) {
  return std::ranges::any_of(body.nodes(), [](Node& node) { return always_fails(node); });
}

Outcome avoid_failing_branch(Node& node, Patch& patch) {
  const bool then_fails = always_fails(node.body(0));
  if (known_truth(node.operand(0)) || (!then_fails && !always_fails(node.body(1)))) return declined();
  const Ints shape = node.operand(0)->type().fixed_shape().value_or(Ints(node.operand(0)->rank().value_or(0), 1));
  patch.set(*node.inputs()[0], patch.constant(Tensor::scalar(!then_fails).reshaped(shape)));
  return applied();
}

Outcome skip_failing_loop(Node& loop, Patch& patch) {
  if (trip_count(loop) == 0 || !always_fails(loop.body())) return declined();
  const Ints shape(loop.operand(0) ? loop.operand(0)->rank().value_or(0) : 0, 1);
  patch.set(*loop.inputs()[0], patch.constant(Tensor::scalar(int64_t{0}).reshaped(shape)));
  return applied();
}

}  // namespace

Pass failing_bodies() {
  return {.name = "failing-bodies",
          .summary = "Rule out a branch or a loop body that fails whenever it runs",
          .before = {"constant-branches"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"avoid-failing-branch", {"If"}, avoid_failing_branch},
                                        {"skip-failing-loop", {"Loop"}, skip_failing_loop}};
          }};
}

}  // namespace regraft::passes
