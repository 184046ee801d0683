#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass known_sequences();

}  // namespace regraft::passes
