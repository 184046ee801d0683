#pragma once

#include <vector>

#include "regraft/passes/precision/sites.h"

namespace regraft::passes::precision {

struct Plan {
  // For each site.
  std::vector<bool> is_half;
  // Large weights of products that stay in f32. They are stored in f16 all the same, behind a Cast.
  std::vector<Use*> compressed;
};

// Products and ops with large weights compute in f16, unless they need f32. The rest goes whichever way takes fewer
// Casts.
Plan plan_precisions(const Sites& sites);

}  // namespace regraft::passes::precision
