#pragma once

#include "regraft/patterns/rewrite.h"

namespace regraft::passes::linear {

// An Einsum that one MatMul, Gemm, Mul, ReduceSum or Transpose computes becomes that node.
Outcome einsum_to_plain_op(Node& node, Patch& patch);

}  // namespace regraft::passes::linear
