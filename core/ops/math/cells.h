#pragma once

#include <limits>
#include <span>
#include <vector>

#include "regraft/core/evaluate.h"
#include "regraft/core/ops/families.h"
#include "regraft/core/ops/recurrence.h"

namespace regraft::ops {

void add_cell_ops(Definitions& all);

// Declines where runtimes would disagree, if only portable results are wanted.
std::vector<Activation> portable_activations(const Call& call);

// One direction's weights, and the step that they make.
struct Cell {
  const Node& node;
  int64_t width;
  std::span<const double> weights;
  std::span<const double> recurrence;
  std::span<const double> bias;
  std::span<const double> peepholes;
  std::span<const Activation> activations;
  double limit = node.attributes().get_or<float>("clip", std::numeric_limits<float>::infinity());

  // Updates one row of each state.
  void step(std::span<const double> x, std::span<double> hidden, std::span<double> cell) const;
};

}  // namespace regraft::ops
