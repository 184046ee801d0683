#include "regraft/passes/batching/family.h"
#include "regraft/passes/branches/family.h"
#include "regraft/passes/chains/family.h"
#include "regraft/passes/cleanup/family.h"
#include "regraft/passes/composites/family.h"
#include "regraft/passes/conditional/family.h"
#include "regraft/passes/folding/family.h"
#include "regraft/passes/layout/family.h"
#include "regraft/passes/legalize/family.h"
#include "regraft/passes/linear/family.h"
#include "regraft/passes/loops/family.h"
#include "regraft/passes/lowering/family.h"
#include "regraft/passes/recurrent/family.h"
#include "regraft/passes/sequences/family.h"
#include "regraft/passes/shapes/family.h"

namespace regraft {

Registry builtin_passes() {
  using namespace passes;
  Registry registry;

  registry.add(dead_code());
  registry.add(equal_constants());
  registry.add(common_subexpressions());
  registry.add(no_ops());
  registry.add(constant_folding());
  registry.add(compressed_weights());

  registry.add(shape_folding());
  registry.add(transpose_chains());
  registry.add(quantization_pairs());
  registry.add(reshape_chains());
  registry.add(broadcasts());
  registry.add(known_indices());
  registry.add(shape_arithmetic());
  registry.add(slice_chains());
  registry.add(concat_chains());

  registry.add(activations());
  registry.add(norms());
  registry.add(global_pools());

  registry.add(arithmetic_chains());
  registry.add(clamp_chains());
  registry.add(reduction_chains());
  registry.add(known_sequences());

  registry.add(window_padding());
  registry.add(gemm());

  registry.add(failing_bodies());
  registry.add(constant_branches());
  registry.add(branch_conditions());
  registry.add(shared_branch_work());
  registry.add(known_selects());

  registry.add(constants_into_bodies());
  registry.add(ports());
  registry.add(loop_transposes());
  registry.add(loop_counters());
  registry.add(loop_counts());
  registry.add(loop_slices());
  registry.add(loop_lists());
  registry.add(loop_stacks());
  registry.add(loop_buffers());
  registry.add(short_loops());

  registry.add(lower_recurrent_ops());
  registry.add(lower_cells());
  registry.add(raise_cells());

  registry.add(loop_invariants());
  registry.add(loop_batching());

  registry.add(unswitch_loops());
  registry.add(unroll_small_loops());
  registry.add(unroll_loops());
  registry.add(fuse_loops());

  registry.add(group_norms());
  registry.add(rotary_embeddings());
  registry.add(attention());

  registry.add(costly_branches());

  registry.add(channel_affine());
  registry.add(norm_weights());
  registry.add(flat_products());
  registry.add(sibling_layers());

  registry.add(gather_chains());
  registry.add(sibling_slices());
  registry.add(concat_operands());
  registry.add(implied_operands());
  registry.add(reshape_targets());

  registry.add(upgrade_ops());
  registry.add(lower_control_flow());
  registry.add(layout_sinking());
  registry.add(early_slices());
  registry.add(pixel_shuffles());

  registry.add(raise_selects());

  registry.add(lower_selects());
  registry.add(legalize_recurrent_ops());
  registry.add(legalize_loops());
  registry.add(legalize_sequences());
  registry.add(lower_ops());
  return registry;
}

}  // namespace regraft
