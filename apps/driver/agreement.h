#pragma once

#include <optional>
#include <string>

#include "regraft/core/graph.h"

namespace regraft {

// Evaluates two graphs with the same interface on seeded inputs: several sizes for each open dimension, empty ones
// included. Gives the first disagreement, with the inputs' shapes. Inputs on which `original` fails do not count, and
// it is a fault if it runs on none.
std::optional<std::string> find_disagreement(const Graph& original, const Graph& rewritten);

}  // namespace regraft
