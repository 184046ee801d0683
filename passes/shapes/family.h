#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass shape_folding();
Pass reshape_chains();

}  // namespace regraft::passes
