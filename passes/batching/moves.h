#pragma once

#include "regraft/patterns/rewrite.h"

// The ways in which work leaves a loop. `runs` promises at least one trip.
namespace regraft::passes {

Outcome hoist_invariants(Node& loop, Patch& patch, bool runs);
Outcome batch_before_loop(Node& loop, Patch& patch, bool runs);
Outcome batch_after_loop(Node& loop, Patch& patch, bool runs);
Outcome finish_after_loop(Node& loop, Patch& patch, bool runs);
Outcome accumulate_outside(Node& loop, Patch& patch, bool runs);

Outcome slice_delayed_steps(Node& loop, Patch& patch);

// Rooted at a ReduceSum in a loop's body.
Outcome multiply_weighted_sum(Node& sum, Patch& patch);

// Respells the body's sums and products so that what reads no state stands apart. On its own this makes the body
// slower, so it is part of the patch that moves that work.
void separate_state(Node& loop, Patch& patch);

}  // namespace regraft::passes
