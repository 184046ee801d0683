#pragma once

#include "regraft/core/custom_op.h"
#include "regraft/patterns/rules.h"

namespace regraft {

// An op whose facts, values and cost are those of the ops that it means. The rule is one of RuleSet::ops.
CustomOp op_defined_by(const Rule& meaning);

// Replaces the op with what it means, where the target does not take it.
Rewrite lowering_of(const Rule& meaning);

}  // namespace regraft
