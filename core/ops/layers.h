#pragma once

#include "regraft/core/ops/families.h"

namespace regraft::ops {

// OpenVINO's layers that stay whole in the graph. They have shapes and are pure, so that passes can work around them,
// but no kernels, so that they are never folded.
void add_layer_ops(Definitions& all);

}  // namespace regraft::ops
