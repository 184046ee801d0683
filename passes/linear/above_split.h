#pragma once

#include "regraft/patterns/rewrite.h"

// What is done alike to each part of a Split is done once, before it.
namespace regraft::passes::linear {

// The one node that reads each value, as its first operand. Empty unless all have one, with the same op.
std::vector<Node*> like_readers(std::span<Value* const> values);
// Whether they are one activation, with the same parameters.
bool are_one_activation(const std::vector<Node*>& readers);

Outcome activate_before_split(Node& split, Patch& patch);
Outcome reshape_before_split(Node& split, Patch& patch);
Outcome transpose_before_split(Node& split, Patch& patch);

}  // namespace regraft::passes::linear
