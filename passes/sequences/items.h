#pragma once

#include <optional>

#include "regraft/core/patch.h"

namespace regraft::passes {

bool edits_a_sequence(const Node* node);

// Follows insertions and erasures back to a SequenceConstruct, or to a SplitToSequence, for which it makes a Split.
// Nothing if their number is not fixed.
std::optional<Values> items_of(Patch& patch, const Value* sequence);

// What the ConcatFromSequence makes of these items.
Value* join_items(Patch& patch, const Node& concat, Values items);

}  // namespace regraft::passes
