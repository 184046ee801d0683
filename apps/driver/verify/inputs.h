#pragma once

#include <vector>

#include "regraft/apps/driver/feed.h"

namespace regraft {

// The model as the evaluator takes it. Beyond what ready_to_run does, IR's layers become ops where they can, and its
// variables inputs and outputs.
Model for_evaluation(Model model, const FeedOptions& options = {});

// One Data for each of the graph's inputs: what is given, or else its default, or else seeded random values on which
// the graph runs. Throws an Error if none are found. Whether it runs on inputs that are all given is not checked.
std::vector<Data> complete_feed(const Graph& graph, const Feed& feed);

}  // namespace regraft
