#pragma once

#include "regraft/core/op.h"

namespace regraft::ops {

// Kernels for standard ops that have no definition: old versions, and some that are newer than libonnx. The latter stay
// opaque to every rewrite, and can only be run. Null for any other op.
decltype(OpDefinition::kernel) kernel_of_other_version(Name op);

}  // namespace regraft::ops
