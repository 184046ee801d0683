#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass slice_chains();
Pass concat_chains();
Pass arithmetic_chains();
Pass clamp_chains();
Pass reduction_chains();
Pass sibling_slices();
Pass gather_chains();
Pass concat_operands();

}  // namespace regraft::passes
