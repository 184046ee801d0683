#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass constant_folding();
Pass compressed_weights();

}  // namespace regraft::passes
