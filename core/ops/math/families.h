#pragma once

#include "regraft/core/ops/families.h"

// One for each file of ops that compute.
namespace regraft::ops {

void add_along_axis_ops(Definitions& all);
void add_arithmetic_ops(Definitions& all);
void add_attention_ops(Definitions& all);
void add_cast_ops(Definitions& all);
void add_conv_ops(Definitions& all);
void add_einsum_ops(Definitions& all);
void add_fourier_ops(Definitions& all);
void add_grid_sample_ops(Definitions& all);
void add_linear_attention_op(Definitions& all);
void add_logic_ops(Definitions& all);
void add_normalize_ops(Definitions& all);
void add_pool_ops(Definitions& all);
void add_product_ops(Definitions& all);
void add_quantize_ops(Definitions& all);
void add_random_ops(Definitions& all);
void add_recurrent_ops(Definitions& all);
void add_reduce_ops(Definitions& all);
void add_region_ops(Definitions& all);
void add_resize_ops(Definitions& all);
void add_rotary_op(Definitions& all);
void add_suppression_ops(Definitions& all);
void add_unary_ops(Definitions& all);

}  // namespace regraft::ops
