#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft::passes::conditional {

// The nodes that only one branch needs, and that may move into a body.
struct Work {
  // In the graph's order, without constants.
  std::vector<Node*> nodes;
  // Roughly in multiply-adds, at typical sizes.
  double cost = 0;
};

// The branch ends in these values, and holds one use for each time that it lists one.
Work exclusive_work(std::span<Value* const> ends);

// Whether skipping one of two branches saves more than an If costs.
bool is_worth_an_if(const Work& first, const Work& second);
// Whether runtimes cope with an If in this graph, whose bodies are nested that much deeper still.
bool has_room_for_if(const Graph& graph, int depth_within = 0);

}  // namespace regraft::passes::conditional
