#pragma once

#include <unordered_map>

#include "regraft/core/model.h"

namespace regraft {

using ValueMap = std::unordered_map<const Value*, Value*>;

// Copies a node with its bodies. `values` gives the copy of each value that it reads, and gains its outputs.
// Tensors are shared. The copy has no facts yet.
Node& clone(const Node& node, Graph& into, ValueMap& values, Node* before = nullptr);

// With facts.
Model clone(const Model& model);

}  // namespace regraft
