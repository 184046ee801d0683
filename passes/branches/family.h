#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass failing_bodies();
Pass constant_branches();
Pass branch_conditions();
Pass shared_branch_work();

}  // namespace regraft::passes
