#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/fusion/family.h"

namespace regraft::passes {

Pass gemm() {
  return {.name = "gemm",
          .summary = "Fuse a MatMul of matrices with its Add, and with Transposes of its operands",
          .after = {"transpose-chains"},
          .rewrites = [](const PassOptions&) { return embedded_rules("fusion/gemm.rules"); }};
}

}  // namespace regraft::passes
