#pragma once

#include "regraft/core/graph.h"

namespace regraft::openvino {

// Gives each variable of the graph an input and an output, and takes its ReadValue and Assign layers out of use.
// Returns those layers. Throws an Error if a name is taken, or if they do not pair up.
std::vector<Node*> make_state_explicit(Graph& graph);

}  // namespace regraft::openvino
