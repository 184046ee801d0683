// The inputs of a single run, found as those of a first probe are.
#include <algorithm>

#include "regraft/apps/driver/run.h"
#include "regraft/apps/driver/verify/search.h"
#include "regraft/core/error.h"

namespace regraft {

std::vector<Data> arguments_for(const Graph& graph, const Feed& feed) {
  Feed settled = feed;
  for (const auto& [input, default_value] : graph.inputs()) {
    if (default_value) settled.given.try_emplace(input->name, *default_value);
  }
  const auto is_given = [&](const GraphInput& input) { return settled.given.contains(input.value->name); };
  if (std::ranges::all_of(graph.inputs(), is_given)) {
    std::vector<Data> all;
    for (const GraphInput& input : graph.inputs()) all.push_back(settled.given.at(input.value->name));
    return all;
  }
  const probing::InputSpace space(graph, settled);
  probing::Trial trial = probing::Search(graph, space, false).find_first();
  require(trial.is_viable(),
          "{}\nNo made-up inputs get further; give some with --feed, or sizes with --dim or --input-shape.",
          trial.run.reason);
  return std::move(trial.inputs);
}

}  // namespace regraft
