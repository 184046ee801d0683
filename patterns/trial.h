#pragma once

#include "regraft/patterns/rules.h"

namespace regraft {

// Where a rewrite would apply, for one whose pattern is hidden in code. Each patch is undone.
MatchReport report_trials(const Rewrite& rewrite, const Graph& graph);

}  // namespace regraft
