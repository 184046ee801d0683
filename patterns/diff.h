#pragma once

#include <string>
#include <vector>

#include "regraft/core/model.h"

// Structural comparison, up to isomorphism.
//
// What counts: the names, order and defaults of inputs and outputs, and their types where both sides declare one; ops,
// attributes and the order of operands; ports, with their roles, axes and directions, and the order of those that
// give outputs; constants' values; and nodes that nothing uses.
//
// What does not: other names, the order of nodes, metadata, opsets, the order of slice and invariant ports, and
// whether equal constants are shared.
namespace regraft {

struct DiffOptions {
  // A constant in a body is the same as one that reaches it through invariant ports, and an unused one is ignored.
  bool ignore_constant_placement = false;
};

// Lines for a person to read. None if the models are the same.
std::vector<std::string> differences(const Model& a, const Model& b, const DiffOptions& options = {});

// Whether two nodes have the same ports, by position, and the same bodies. Their ops, attributes and inputs are for
// the caller to compare.
bool same_bodies(const Node& a, const Node& b);

}  // namespace regraft
