#pragma once

#include "regraft/core/graph.h"

namespace regraft::passes {

// The number of elements if every open size is large. Infinite if the rank is unknown.
double nominal_size(const Value& value);

// How much a loop holds in memory as it stands. A loop is often written to keep that low, and an intermediate that
// outgrows the caches is slower, too.
class Footprint {
 public:
  explicit Footprint(const Node& loop);

  // Whether all steps of a body value may be held at once. What enters or leaves a product with weights may be larger,
  // since that gains most.
  bool admits(const Value& step, bool is_projected) const;

 private:
  double trips_;
  // The largest of the loop's inputs and outputs.
  double largest_ = 0;
  double largest_state_ = 0;
};

}  // namespace regraft::passes
