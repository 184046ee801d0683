#pragma once

#include "regraft/patterns/rewrite.h"

namespace regraft::passes {

// At a MatMul or a Gemm.
Outcome transpose_into_weights(Node& layer, Patch& patch);

}  // namespace regraft::passes
