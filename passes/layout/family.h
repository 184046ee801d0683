#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass transpose_chains();

}  // namespace regraft::passes
