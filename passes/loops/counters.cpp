// A carried counter is a function of the trip number.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/loops/family.h"

namespace regraft::passes {
namespace {

bool is_single_integer(const Port& carry) {
  const ElementType type = carry.input()->element_type();
  return (type == ElementType::I32 || type == ElementType::I64) && known_count(carry.parameter()) == 1;
}

std::optional<int64_t> step_of(const Port& carry) {
  if (!is_single_integer(carry) || !carry.parameter()->is_used()) return std::nullopt;
  const auto step = (unwrapped(carry.result()) - known_dim(carry.parameter())).constant();
  return step && *step != 0 && range_of(carry.input()->element_type()).contains(*step) ? step : std::nullopt;
}

// Whether the value goes, within a few nodes, into a position in a tensor or into the loop's condition.
bool steers(const Value& value, int depth) {
  constexpr std::string_view kIndexing[] = {"Gather",          "Slice",      "ScatterND",
                                            "ScatterElements", "SequenceAt", "SequenceInsert"};
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Node* user = use.user();
    if (!user) return use.port()->role() == Role::Condition;
    if (std::ranges::contains(kIndexing, user->op().text()) && user->operand(0) != &value) return true;
    return depth > 0 && user->bodies().empty() && steers(*user->output(), depth - 1);
  });
}

// Elsewhere, a start and a step cost more nodes than the carry does.
bool is_worth_recovering(const Port& carry) {
  const Node& loop = carry.node();
  constexpr int kDepth = 7;
  if (steers(*carry.parameter(), kDepth)) return true;
  if (std::ranges::all_of(loop.ports(Role::Carry), [](const Port* other) { return step_of(*other).has_value(); })) {
    return true;
  }
  const bool only_counts = carry.parameter()->has_one_use() && carry.result()->has_one_use();
  return only_counts && always_continues(loop);
}

//   Loop { carry t0 -> t; use(t); next t = t + 2 }   =>   Loop { iteration -> i; use(t0 + 2 * i) }
//
// Both sides wrap alike. The carry stays, unread, while its final value is wanted.
Outcome recover_counter(Node& loop, Patch& patch) {
  Outcome outcome = declined();
  for (Port* carry : loop.ports(Role::Carry)) {
    const auto step = step_of(*carry);
    if (!step) continue;
    if (!is_worth_recovering(*carry)) {
      outcome = declined("the counter is neither an index nor part of the condition");
      continue;
    }
    patch.replace(carry->parameter(), advanced(patch, carry->input(), *step, iteration_of(patch, loop)));
    return applied();
  }
  return outcome;
}

//   Loop(n) { carry t0 -> _; next t0 + 2 * (i + 1) -> t }   =>   t = t0 + 2 * max(n, 0)
Outcome compute_final_counter(Node& loop, Patch& patch) {
  for (Port* carry : loop.ports(Role::Carry)) {
    if (!is_single_integer(*carry) || carry->parameter()->is_used() || !carry->output()->is_used()) continue;
    const auto next = affine_in(loop, carry->result());
    if (!next || next->at(-1) != unwrapped(carry->input())) continue;
    if (!always_continues(loop)) return declined("the condition may stop the loop");
    patch.replace(carry->output(), advanced(patch, carry->input(), next->step, trips_of(patch, loop)));
    patch.remove(*carry);
    return applied();
  }
  return declined();
}

}  // namespace

Pass loop_counters() {
  return {.name = "loop-counters",
          .summary = "Compute carried counters, and their final values, from the trip number",
          .after = {"ports"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"recover-counter", {"Loop"}, recover_counter},
                                        {"compute-final-counter", {"Loop"}, compute_final_counter}};
          }};
}

}  // namespace regraft::passes
