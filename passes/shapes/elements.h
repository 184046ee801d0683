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

// Whether each element is its own index along the axis.
bool counts_along(const Value& value, int64_t axis);

}  // namespace regraft::passes
