#pragma once

#include <optional>
#include <span>

#include "regraft/core/graph.h"

namespace regraft {

// The shape that Reshape gives on every run where it succeeds; some sizes may be unknown. Nothing if it never does.
std::optional<Shape> reshape_result(const Shape& input, std::span<const Dim> target, bool allow_zero);

// The axes that a Squeeze removes from its operand, or that an Unsqueeze adds to its result: from the front, sorted.
// Nothing if they are not known, or not valid.
std::optional<Ints> squeezed_axes(const Node& node);

}  // namespace regraft
