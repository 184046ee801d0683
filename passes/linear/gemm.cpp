#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/linear/family.h"

namespace regraft::passes {

Pass gemm() {
  return {.name = "gemm",
          .summary = "Fuse a MatMul of matrices with its Add and its Transposes",
          .after = {"transpose-chains"},
          .rewrites = [](const PassOptions&) { return embedded_rules("linear/gemm.rules"); }};
}

Pass arithmetic_chains() {
  return {.name = "arithmetic-chains",
          .summary = "Join consecutive integer factors and terms, and divide instead of multiplying by a reciprocal",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions&) { return embedded_rules("linear/arithmetic.rules"); }};
}

}  // namespace regraft::passes
