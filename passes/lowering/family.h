#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

// The manager runs these apart from the rest of their group.
inline constexpr std::string_view kUpgradeOps = "upgrade-ops";
inline constexpr std::string_view kLowerOps = "lower-ops";
inline constexpr std::string_view kUnrollForbiddenLoop = "unroll-forbidden-loop";

Pass upgrade_ops();
Pass lower_ops();
Pass lower_control_flow();

}  // namespace regraft::passes
