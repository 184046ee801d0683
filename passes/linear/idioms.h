#pragma once

#include "regraft/core/graph.h"

// Spellings that runtimes replace with one kernel when they load a model. A node less is not worth losing that.
namespace regraft::passes::linear {

// The constant factor of a Gelu or a HardSwish that is spelt out.
bool is_activation_factor(const Node& node);
// The Mul by the weight, or the Add of the bias, of a LayerNorm or an RMSNorm that is spelt out.
bool is_norm_affine(const Node& node);
// Whether what reads the result of a layer, or of its bias Add, is an activation or a sum that runs with it.
bool has_fused_reader(const Node& node);

}  // namespace regraft::passes::linear
