#include <algorithm>

#include "regraft/passes/batching/family.h"
#include "regraft/passes/batching/moves.h"
#include "regraft/passes/batching/table.h"
#include "regraft/passes/batching/trips.h"

namespace regraft::passes {
namespace {

using WayOut = Outcome (*)(Node&, Patch&, bool);

Rewrite rewrite_of(std::string name, WayOut way_out) {
  return {std::move(name), {"Loop"}, [way_out](Node& loop, Patch& patch) {
            return way_out(loop, patch, is_sure_to_run(loop, patch.target()));
          }};
}

// In units of a small op.
int64_t work_per_trip(const Node& loop) {
  constexpr int64_t kProduct = 4;
  int64_t work = 0;
  for_each_node(loop.body(), [&](const Node& node) {
    if (!node.is("Constant")) work += work_of(node) == Work::Multiplies ? kProduct : 1;
  });
  return work;
}

// Some work stays only because the loop may make no trip. If there is enough of it, an If rules that out.
Outcome guard_for_hoisting(Node& loop, Patch& patch) {
  constexpr int64_t kWorthAGuard = 3;
  if (is_sure_to_run(loop, patch.target()) || cannot_guard(loop)) return declined();
  const int64_t work = work_per_trip(loop);
  int64_t saved = 0;
  for (const WayOut way_out : {hoist_invariants, batch_before_loop, batch_after_loop, finish_after_loop}) {
    if (way_out(loop, patch, true).is_applied()) saved += work - work_per_trip(loop);
    patch.roll_back();
  }
  const bool gets_one_anyway =
      patch.target().quirks.sliced_loop_needs_a_trip && loop.port(Role::Slice) && !loop.port(Role::Condition);
  if (saved < (gets_one_anyway ? 1 : kWorthAGuard)) return declined();
  guard(loop, patch);
  return applied();
}

}  // namespace

Pass loop_invariants() {
  return {.name = "loop-invariants",
          .summary = "Compute before a loop what every trip computes alike",
          .after = {"ports"},
          .rewrites = [](const PassOptions&) { return std::vector{rewrite_of("hoist-invariants", hoist_invariants)}; }};
}

Pass loop_batching() {
  return {.name = "loop-batching",
          .summary = "Compute for all steps at once, before or after a loop, what does not feed its state",
          .group = "batch",
          .after = {"loop-invariants"},
          .rewrites = [](const PassOptions&) {
            return std::vector{rewrite_of("batch-before-loop", batch_before_loop),
                               Rewrite{"slice-delayed-steps", {"Loop"}, slice_delayed_steps},
                               rewrite_of("accumulate-outside-loop", accumulate_outside),
                               rewrite_of("batch-after-loop", batch_after_loop),
                               rewrite_of("finish-after-loop", finish_after_loop),
                               Rewrite{"multiply-weighted-sum", {"ReduceSum"}, multiply_weighted_sum},
                               Rewrite{"guard-for-hoisting", {"Loop"}, guard_for_hoisting}};
          }};
}

}  // namespace regraft::passes
