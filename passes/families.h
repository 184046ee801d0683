#pragma once

#include "regraft/passes/registry.h"

// The built-in passes. Each is defined beside its rewrites.
namespace regraft::passes {

// cleanup
Pass dead_code();
Pass equal_constants();
Pass common_subexpressions();
Pass no_ops();

// folding
Pass constant_folding();

// shapes
Pass shape_folding();
Pass transpose_chains();
Pass reshape_chains();

// fusion
Pass channel_affine();
Pass gemm();

// branches
Pass failing_bodies();
Pass constant_branches();
Pass branch_conditions();
Pass shared_branch_work();

// loops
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

// recurrent
Pass raise_cells();
Pass lower_recurrent_ops();
Pass lower_cells();
Pass legalize_recurrent_ops();

// batching
Pass loop_invariants();
Pass loop_batching();

// legalize
Pass legalize_loops();
Pass legalize_sequences();

}  // namespace regraft::passes
