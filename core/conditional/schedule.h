#pragma once

#include <vector>

#include "regraft/core/graph.h"

// The order in which one graph's nodes run. Each of its bodies has a schedule of its own.
namespace regraft {

using NodeList = std::vector<const Node*>;

// Every node, in stages whose nodes do not depend on each other. A node comes as early as it can, except that what
// follows from constants alone waits until it is about to be read.
std::vector<NodeList> eager_stages(const Graph& graph);

// What a lazy run asks for, in order: the nodes that give a result, and those that run whatever reads them.
NodeList lazy_goals(const Graph& graph);
// Every node, where the goals first call for it. A choice calls for its index, and then for each alternative.
NodeList lazy_order(const Graph& graph);

}  // namespace regraft
