#pragma once

#include "regraft/core/ops/families.h"

// The structure ops, one function for each file.
namespace regraft::ops {

void add_concat_ops(Definitions& all);
void add_col2im_op(Definitions& all);
void add_gather_ops(Definitions& all);
void add_generator_ops(Definitions& all);
void add_identity_ops(Definitions& all);
void add_optional_ops(Definitions& all);
void add_pad_ops(Definitions& all);
void add_repeat_ops(Definitions& all);
void add_reshape_op(Definitions& all);
void add_scatter_ops(Definitions& all);
void add_selection_ops(Definitions& all);
void add_sequence_ops(Definitions& all);
void add_slice_op(Definitions& all);
void add_squeeze_ops(Definitions& all);
void add_string_ops(Definitions& all);
void add_transpose_ops(Definitions& all);

}  // namespace regraft::ops
