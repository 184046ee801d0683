#pragma once

#include <algorithm>
#include <ranges>

#include "regraft/core/target.h"

// The axes on which the runtime can slice and stack, whatever is empty.
namespace regraft::passes {

inline bool may_be_empty(const Value& value, int64_t from_axis = 0) {
  const auto may_be_zero = [](const Dim& size) { return size.range().min < 1; };
  return !value.shape() || std::ranges::any_of(std::views::drop(*value.shape(), from_axis), may_be_zero);
}

inline bool survives_stacking(const Value& step, int64_t axis, const Target& target) {
  return axis == 0 || !target.quirks.empty_stack_needs_axis_0 || !may_be_empty(step);
}

// The runtime moves a sliced axis to the front as it moves a stacked one, and dies if an axis behind it is empty.
inline bool survives_slicing(const Value& whole, int64_t axis, const Target& target) {
  return axis == 0 || !target.quirks.empty_stack_needs_axis_0 || !may_be_empty(whole, axis + 1);
}

}  // namespace regraft::passes
