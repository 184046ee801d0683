#pragma once

#include <cstdint>
#include <string>

#include "regraft/core/model.h"
#include "regraft/io/pictures/view.h"

namespace regraft::pictures {

struct Reach {
  // Nodes to go up and down. A port is no step.
  int64_t depth = 2;
  // The most users of one value, operands of one node and bearers of one name to follow.
  int64_t breadth = 12;
};

// The nodes or values of these names, at any depth, with what they are computed from and what is computed from them.
// A node with bodies shows those too. Throws a UsageError for an unknown name, with the nearest known ones.
View view_around(const Model& model, const Strings& names, const Reach& reach);

}  // namespace regraft::pictures
