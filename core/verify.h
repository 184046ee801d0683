#pragma once

#include "regraft/core/graph.h"

namespace regraft {

// Checks the structure at every depth: order, closed bodies, use lists, ports, and each node against its schema.
// Throws an Error that names the node. Shapes are not checked, since a node that cannot run may never be asked to.
void verify(const Graph& graph);

}  // namespace regraft
