#pragma once

#include "regraft/passes/lowering/builder.h"

namespace regraft::passes::conditional {

// One of two values that are both computed: a Select, or what the target has for it. Throws an Error if that would
// take an If.
Value* flat_choice(lowering::Builder& b, Value* condition, Value* if_true, Value* if_false);

}  // namespace regraft::passes::conditional
