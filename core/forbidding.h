#pragma once

#include "regraft/core/target.h"

// Which nodes a target's `forbidden_ops` apply to.
namespace regraft {

// The op that a file has for the node: Softmax for Softmax_v11, and Scan for a loop that its slices alone end.
Name written_op(const Node& node);

bool is_forbidden(const Node& node, const Target& target);
// Whether the node has to be lowered: it is forbidden, or the format cannot hold it.
bool must_go(const Node& node, const Target& target);

}  // namespace regraft
