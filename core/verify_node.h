#pragma once

#include "regraft/core/graph.h"

namespace regraft {

// What verify() checks of one node alone: its schema and its ports. The Error does not name the node.
void verify_node(const Node& node);

}  // namespace regraft
