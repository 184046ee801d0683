#pragma once

#include "regraft/patterns/rewrite.h"

namespace regraft::passes {

// Writes out a loop of a constant count, unless the graph would grow beyond reason.
Outcome unroll_loop(Node& loop, Patch& patch);

}  // namespace regraft::passes
