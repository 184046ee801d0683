#pragma once

#include <functional>
#include <span>

#include "regraft/apps/driver/verify/space.h"
#include "regraft/apps/driver/verify/watch.h"

namespace regraft::probing {

// Is given one plan after another, until it returns true.
using TryPlan = std::function<bool(const Plan&)>;

// Offers the plans near `plan` that may get past the node at which it failed, the likeliest first. The `held` variables
// keep their sizes. True if one was taken.
bool offer_repairs(const InputSpace& space, const Plan& plan, const Run& failure, bool blames_sizes,
                   std::span<const size_t> held, const TryPlan& attempt);

}  // namespace regraft::probing
