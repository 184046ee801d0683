#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass constant_folding();

}  // namespace regraft::passes
