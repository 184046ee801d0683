#pragma once

#include <optional>

#include "regraft/core/graph.h"

// What is known of the elements of a tensor of any size, from the few nodes that make it.
namespace regraft::passes {

// The scalar that every element equals.
std::optional<Tensor> filler_of(const Value& value);

// Both ends are included.
struct Bounds {
  Dim low;
  Dim high;
};

// For an integer or bool tensor. They are those of its type, unless more is known.
Bounds bounds_of(const Value& value);

// The number from which the elements count up along the axis, alike at every position of the others.
std::optional<int64_t> counts_from(const Value& value, int64_t axis);

// Indices that list a box of positions, in order.
struct Grid {
  Ints corner;
  Shape sizes;

  bool starts_at_origin() const { return corner == Ints(corner.size()); }
};

// For the indices of a GatherND or a ScatterND.
std::optional<Grid> grid_of(const Value& indices);

}  // namespace regraft::passes
