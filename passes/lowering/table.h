#pragma once

#include "regraft/passes/lowering/builder.h"

namespace regraft::passes::lowering {

using Table = std::vector<Lowering>;

// From ops whose meaning has changed to the newest ones.
Table upgrades();

Table attention_lowerings();
Table elementwise_lowerings();
Table indexing_lowerings();
Table norm_lowerings();
Table product_lowerings();
Table quantization_lowerings();
Table reduction_lowerings();
Table sampling_lowerings();
Table scatter_lowerings();
Table shape_lowerings();
Table window_lowerings();
// These serve any op, the first before its own lowerings and the others after.
Lowering constant_operands();
Table fallbacks();

// In the order in which they are tried, without the upgrades.
const Table& all_lowerings();

// For the norms, old and new.
Results batch_norm_by_arithmetic(Builder& b);
// Each position along the axis, where negative ones count from the end, as an i64 that is not negative.
Value* from_front(Builder& b, Value* indices, Value* size);
// The row-major positions in `data` that GatherElements or ScatterElements means.
Value* flat_element_positions(Builder& b, Value* data, Value* indices, int64_t axis);
// The same for GatherND and ScatterND, within the axes of `data` that the indices and the batch cover.
Value* flat_tuple_positions(Builder& b, Value* data, Value* indices, int64_t batch_rank);
// `data` with the axes before `end` merged into one.
Value* merge_leading_axes(Builder& b, Value* data, int64_t end);

}  // namespace regraft::passes::lowering
