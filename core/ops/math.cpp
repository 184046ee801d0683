#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/ml/ml.h"

namespace regraft::ops {

void add_math_ops(Definitions& all) {
  add_along_axis_ops(all);
  add_arithmetic_ops(all);
  add_attention_ops(all);
  add_cast_ops(all);
  add_conv_ops(all);
  add_einsum_ops(all);
  add_fourier_ops(all);
  add_grid_sample_ops(all);
  add_linear_attention_op(all);
  add_logic_ops(all);
  add_normalize_ops(all);
  add_pool_ops(all);
  add_product_ops(all);
  add_quantize_ops(all);
  add_random_ops(all);
  add_recurrent_ops(all);
  add_reduce_ops(all);
  add_region_ops(all);
  add_resize_ops(all);
  add_rotary_op(all);
  add_suppression_ops(all);
  add_unary_ops(all);
  add_ml_ops(all);
}

}  // namespace regraft::ops
