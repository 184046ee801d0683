#include "regraft/core/ops/families.h"

namespace regraft::ops {

void add_math_ops(Definitions& /*all*/) {}

}  // namespace regraft::ops
