#pragma once

#include <span>
#include <string>

#include "regraft/apps/driver/stats/stats.h"

namespace regraft {

struct TitledStats {
  std::string title;
  Stats stats;
};

// One model, or two side by side: the totals and a row for each op, and then on request one for each node.
std::string stats_table(std::span<const TitledStats> models, bool by_node);
// An object for one model, and a list of two for a comparison.
std::string stats_json(std::span<const TitledStats> models, bool by_node);

}  // namespace regraft
