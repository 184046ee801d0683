#pragma once

#include "regraft/core/graph.h"

namespace regraft::passes {

// Turns f32 weights and arithmetic into f16, at every depth. The interface stays as it is, and so does whatever needs
// the range or the precision of f32. Between the two, the Casts go where the fewest are needed.
void convert_to_half(Graph& graph);

}  // namespace regraft::passes
