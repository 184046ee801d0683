#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "regraft/core/error.h"
#include "regraft/core/graph.h"

// What Resize and GridSample share.
namespace regraft::ops {

enum class Interpolation { Nearest, Linear, Cubic };

inline Interpolation interpolation_of(const Node& node) {
  const auto& mode = node.attribute<std::string>("mode");
  if (mode == "nearest") return Interpolation::Nearest;
  if (mode == "linear") return Interpolation::Linear;
  require(mode == "cubic", "'{}' is not a mode of interpolation", mode);
  return Interpolation::Cubic;
}

struct Sample {
  int64_t index;
  double weight;
};
using Samples = std::vector<Sample>;

// Sets `samples` to the neighbours of a coordinate, which may lie outside the axis, under a linear or cubic filter
// `stretch` times its usual width. `a` shapes the cubic one.
inline void sample_around(Samples& samples, double coordinate, Interpolation mode, double a, double stretch = 1) {
  const double radius = (mode == Interpolation::Cubic ? 2 : 1) * stretch;
  const auto last = static_cast<int64_t>(std::floor(coordinate + radius));
  samples.clear();
  for (auto index = static_cast<int64_t>(std::floor(coordinate - radius)) + 1; index <= last; ++index) {
    const double x = std::abs(static_cast<double>(index) - coordinate) / stretch;
    samples.push_back({index, mode == Interpolation::Linear ? 1 - x
                              : x <= 1                      ? ((a + 2) * x - (a + 3)) * x * x + 1
                                                            : a * (((x - 5) * x + 8) * x - 4)});
  }
}

}  // namespace regraft::ops
