#pragma once

#include <span>
#include <vector>

#include "regraft/apps/driver/verify/branches.h"
#include "regraft/core/data.h"

// Some nodes act in two ways without being branches, since each element decides for itself. A *crossing* is a Branch
// of such a node: an element below, at or above one of its bounds, or for a Slice, that it cuts something off.
namespace regraft::probing {

// A comparison, a Clip, a Min, a Max or a Slice.
bool may_have_threshold(const Node& node);

// The ways that such a node went in one evaluation.
Ints ways_crossed(const Node& node, std::span<const Data> inputs, std::span<const Data> outputs);

// Those of constant bounds that inputs might reach, in the graph's order and at every depth.
std::vector<Branch> open_crossings(const Graph& graph);

}  // namespace regraft::probing
