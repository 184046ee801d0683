#pragma once

#include <optional>
#include <string>
#include <vector>

#include "regraft/apps/driver/verify/explorer.h"

namespace regraft::probing {

struct ProbeOptions {
  // As InputSpace takes them.
  std::vector<Type> limits;
  // Without it, a small model gets all that there are, and a large one the first few.
  std::optional<int64_t> most_probes;
  // A NaN, an infinity, and integers of over 32 bits.
  bool includes_oddities = true;
  // Numbers in the hundreds, and whatever crosses a threshold.
  bool includes_extremes = true;
  bool only_for_branches = false;
};

struct Exploration {
  // Why the graph ran on no inputs, if it did not.
  std::string failure;
  // As Search::unsupported gives it.
  std::string unsupported;
  Branches reached;
  // Some probes were left out for their cost.
  bool was_cut_short = false;
};

// Visits inputs on which the graph runs: several sizes for each open dimension, several kinds of value, and then
// whatever reaches the other branches and crosses thresholds. The same graph and feed give the same probes.
Exploration for_each_probe(const Graph& graph, const Feed& feed, const ProbeOptions& options, const VisitProbe& visit);

}  // namespace regraft::probing
