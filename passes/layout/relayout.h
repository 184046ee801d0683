#pragma once

#include "regraft/passes/layout/region.h"

namespace regraft::passes {

// Carries out the choices that were made of a region. Gives the nodes whose new forms the target refuses; unless there
// are none, the patch must be rolled back.
std::vector<const Node*> relayout(Patch& patch, const Region& region, const std::vector<bool>& chosen);

}  // namespace regraft::passes
