#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass channel_affine();
Pass gemm();

}  // namespace regraft::passes
