#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/linear/family.h"

namespace regraft::passes {

Pass gemm() {
  return {.name = "gemm",
          .summary = "Fuse a MatMul of matrices with its Add and its Transposes",
          .after = {"transpose-chains"},
          .rewrites = [](const PassOptions&) { return embedded_rules("linear/gemm.rules"); }};
}

}  // namespace regraft::passes
