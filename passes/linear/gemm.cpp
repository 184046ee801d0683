#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/linear/einsum.h"
#include "regraft/passes/linear/family.h"

namespace regraft::passes {

Pass gemm() {
  return {.name = "gemm",
          .summary = "Fuse a MatMul of matrices with its Add and its Transposes, and turn a plain Einsum into a MatMul",
          .after = {"transpose-chains"},
          .rewrites = [](const PassOptions&) {
            return embedded_rules("linear/gemm.rules",
                                  {{"einsum-to-plain-op", {"Einsum"}, linear::einsum_to_plain_op}});
          }};
}

}  // namespace regraft::passes
