#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

Pass constants_into_bodies();
Pass ports();
Pass loop_transposes();
Pass loop_counters();
Pass loop_counts();
Pass loop_slices();
Pass loop_lists();
Pass loop_stacks();
Pass loop_buffers();
Pass short_loops();
Pass unswitch_loops();
Pass unroll_small_loops();
Pass unroll_loops();
Pass fuse_loops();

}  // namespace regraft::passes
