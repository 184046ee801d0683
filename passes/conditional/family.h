#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

// The name of a pass, and of its one rewrite. The manager leaves it out where nothing would see the Selects.
inline constexpr std::string_view kRaiseSelects = "raise-selects";

Pass known_selects();
Pass costly_branches();
Pass raise_selects();
Pass lower_selects();

}  // namespace regraft::passes
