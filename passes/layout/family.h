#pragma once

#include "regraft/passes/registry.h"

namespace regraft::passes {

// After the other groups, so that they see the layouts that exporters write.
inline constexpr std::string_view kLayoutGroup = "layout";

Pass transpose_chains();
Pass quantization_pairs();
Pass layout_sinking();
Pass early_slices();
Pass pixel_shuffles();

}  // namespace regraft::passes
