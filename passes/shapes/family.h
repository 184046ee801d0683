#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass shape_folding();
Pass reshape_chains();
Pass shape_arithmetic();
Pass broadcasts();
Pass known_indices();
Pass implied_operands();
Pass reshape_targets();

}  // namespace regraft::passes
