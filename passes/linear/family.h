#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

// Rewrites of weights wait for the other families, whose patterns hold the scales and products as exporters wrote them.
inline constexpr std::string_view kWeightsGroup = "weights";

Pass gemm();
Pass window_padding();

Pass channel_affine();
Pass norm_weights();
Pass flat_products();
Pass sibling_layers();

}  // namespace regraft::passes
