#pragma once

#include <map>
#include <optional>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft::ops {

// One for each axis: a letter, or for the axes of an ellipsis -1, -2 and so on from its end.
using Labels = Ints;

struct Equation {
  std::vector<Labels> operands;
  Labels result;
  std::map<int64_t, Dim> sizes;

  Shape shape_of(const Labels& labels) const;
  // The result's, and then those that are summed over.
  Labels all_labels() const;
};

// Nothing if an operand's rank is unknown, or runtimes disagree. Throws an Error if it is malformed.
std::optional<Equation> known_equation(const Node& node);

}  // namespace regraft::ops
