#pragma once

#include <vector>

#include "regraft/core/op.h"

namespace regraft::ops {

using Definitions = std::vector<OpDefinition>;

// Constant, Loop and If.
void add_control_ops(Definitions& all);
// Ops that make, move or select elements without computing on them: shapes, indexing, sequences.
void add_structure_ops(Definitions& all);
// Ops that compute: element-wise ones, reductions, products, the layers of networks.
void add_math_ops(Definitions& all);

}  // namespace regraft::ops
