#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass raise_cells();
Pass lower_recurrent_ops();
Pass lower_cells();
Pass legalize_recurrent_ops();

}  // namespace regraft::passes
