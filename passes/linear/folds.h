#pragma once

#include "regraft/passes/linear/edits.h"

// Each plans the edits with which the node is no longer needed, and says whether there are any.
namespace regraft::passes::linear {

// Into the constants that its operand is computed from.
bool plan_fold_backward(Node& node, const AffineNode& folded, Edits& edits);
// Into the layers that its result feeds.
bool plan_fold_forward(Node& node, const AffineNode& folded, Edits& edits);

// A larger shift may cancel most of what it is added to, so it matters when that is rounded. Pixels have this range.
inline constexpr double kLargestMovedShift = 256;

}  // namespace regraft::passes::linear
