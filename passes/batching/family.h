#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass loop_invariants();
Pass loop_batching();

}  // namespace regraft::passes
