#include "regraft/core/ops/families.h"

namespace regraft::ops {

void add_structure_ops(Definitions& /*all*/) {}

}  // namespace regraft::ops
