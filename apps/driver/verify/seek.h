#pragma once

#include <functional>
#include <span>

#include "regraft/apps/driver/verify/explorer.h"

namespace regraft::probing {

// Looks for probes that reach the branches which none has yet, and then for those that lie right on a condition's edge.
void seek_branches(Explorer& explorer, std::span<const Branch> branches, const std::function<bool()>& must_stop);

// The same for crossings, with fewer attempts.
void seek_crossings(Explorer& explorer, std::span<const Branch> crossings, const std::function<bool()>& must_stop);

}  // namespace regraft::probing
