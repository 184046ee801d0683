// A carry that takes over the current step holds the step before, so it is one more slice. What reads it then reads no
// state, and can be batched.
//
//   Loop { carry p0 -> p; slice xs -> x; next p = x }   =>   Loop { slice Concat(p0, xs)[:-1] -> p; slice xs -> x }
#include <limits>

#include "regraft/core/control_flow.h"
#include "regraft/passes/batching/moves.h"
#include "regraft/passes/batching/trips.h"
#include "regraft/passes/building.h"

namespace regraft::passes {

Outcome slice_delayed_steps(Node& loop, Patch& patch) {
  if (!always_continues(loop)) return declined();
  Outcome outcome = declined();
  for (Port* carry : loop.ports(Role::Carry)) {
    const Port* slice = carry->result()->producer() ? nullptr : carry->result()->port();
    if (!slice || slice->role() != Role::Slice || !carry->parameter()->is_used()) continue;
    const auto axis = normalized_axis(*slice);
    if (!axis || carry->input()->shape() != slice->parameter()->shape()) {
      outcome = declined("a delayed step may differ in shape from its first value");
      continue;
    }
    if (carry->output()->is_used() && !covers_its_slices(loop)) {
      outcome = declined("the count decides which step is the last");
      continue;
    }
    const bool is_reversed = slice->reverse();
    Value* first = patch.add("Unsqueeze", {carry->input(), patch.list({*axis})});
    Value* joined = patch.add("Concat", is_reversed ? Values{slice->input(), first} : Values{first, slice->input()},
                              {{"axis", *axis}});
    Value* delayed =
        patch.add("Slice", {joined, patch.list({is_reversed ? 1 : 0}),
                            patch.list({is_reversed ? std::numeric_limits<int64_t>::max() : -1}), patch.list({*axis})});
    patch.replace(carry->parameter(), patch.add_port(loop, slice->spec(), delayed).parameter());
    if (carry->output()->is_used()) {
      patch.replace(carry->output(), pick(patch, joined, *axis, scalar(patch, is_reversed ? 0 : -1)));
    }
    patch.remove(*carry);
    return applied();
  }
  return outcome;
}

}  // namespace regraft::passes
