#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass legalize_loops();
Pass legalize_sequences();

}  // namespace regraft::passes
