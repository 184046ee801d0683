#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

// Rewrites that span many nodes wait here until shapes and layouts have settled.
inline constexpr std::string_view kCompositesGroup = "composites";

Pass activations();
Pass norms();
Pass group_norms();
Pass global_pools();
Pass rotary_embeddings();
Pass attention();

}  // namespace regraft::passes
