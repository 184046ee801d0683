#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass dead_code();
Pass equal_constants();
Pass common_subexpressions();
Pass no_ops();

}  // namespace regraft::passes
