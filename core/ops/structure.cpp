#include "regraft/core/ops/structure/parts.h"

namespace regraft::ops {

void add_structure_ops(Definitions& all) {
  for (const auto add : {add_identity_ops, add_reshape_op, add_squeeze_ops, add_transpose_ops, add_repeat_ops,
                         add_concat_ops, add_slice_op, add_gather_ops, add_scatter_ops, add_generator_ops, add_pad_ops,
                         add_selection_ops, add_col2im_op, add_sequence_ops, add_optional_ops, add_string_ops}) {
    add(all);
  }
}

}  // namespace regraft::ops
