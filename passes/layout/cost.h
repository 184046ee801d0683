#pragma once

#include <compare>
#include <cstdint>

#include "regraft/passes/layout/view.h"

namespace regraft::passes {

// What layout rewrites lower. An earlier field outweighs the later ones.
struct Cost {
  int64_t nodes = 0;
  // Elements that are transposed in one run of the model.
  int64_t moved = 0;
  // Ops that a view keeps from fusing with a convolution.
  int64_t unfused = 0;

  auto operator<=>(const Cost&) const = default;
  Cost operator+(const Cost& other) const {
    return {nodes + other.nodes, moved + other.moved, unfused + other.unfused};
  }
  Cost operator-() const { return {-nodes, -moved, -unfused}; }
  Cost operator-(const Cost& other) const { return *this + -other; }
};

// The value's elements over all the trips of the loops around it, with a typical size for each that is open.
int64_t typical_traffic(const Value& value);

Cost cost_of(std::span<Node* const> chain, int64_t traffic);
Cost cost_of(const Route& route, int64_t traffic);

}  // namespace regraft::passes
