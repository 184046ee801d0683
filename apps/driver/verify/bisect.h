#pragma once

#include "regraft/apps/driver/optimize.h"
#include "regraft/apps/driver/verify/check.h"

namespace regraft::probing {

// Runs the job again and again, each time only so far, to find the patch after which the comparison's failing probe
// fails. `job` has its plugins loaded, and made `patches` in all.
Culprit find_culprit(const Job& job, int64_t patches, const Comparison& comparison, Bench& bench);

}  // namespace regraft::probing
