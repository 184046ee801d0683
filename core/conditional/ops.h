#pragma once

#include "regraft/core/ops/families.h"

namespace regraft::ops {

// Select and CryptoHash.
void add_conditional_ops(Definitions& all);

}  // namespace regraft::ops
