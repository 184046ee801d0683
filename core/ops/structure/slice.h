#pragma once

#include <optional>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft {

// Along `axis`, element k of the result is element start + k * step of the operand, for k below `length`.
struct SliceAxis {
  int64_t axis = 0;
  Dim start;
  Dim length;
  int64_t step = 1;
};

// One for each axis that a Slice lists, in its order, with axes and starts counted from the front and starts clamped.
// A start or a length may be unknown. Nothing if the rank, the axes or the steps are not known, or not valid.
std::optional<std::vector<SliceAxis>> slice_axes(const Node& slice);

}  // namespace regraft
