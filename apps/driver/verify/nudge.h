#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "regraft/apps/driver/verify/explorer.h"

// Moves floats up or down by a share of themselves, to see how far a model magnifies rounding. A share and its negative
// move each float in opposite directions, so that one of the two crosses any tie.
namespace regraft::probing {

// Nothing if the probe has no float that may be moved.
std::optional<std::vector<Data>> nudged_inputs(const Probe& probe, double share, uint64_t seed);

// A copy with its biases, scales and small matrices moved. Null if it has none.
std::unique_ptr<Graph> with_nudged_weights(const Graph& graph, double share);

}  // namespace regraft::probing
