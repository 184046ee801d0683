#pragma once

#include <vector>

#include "regraft/core/graph.h"

namespace regraft::passes::precision {

// What has one precision throughout: a node, or a port of a loop or a branch. Constants are no sites, as they can be
// had in either precision. Nor are invariant ports: a body reads the outer value.
struct Site {
  Node* node = nullptr;
  // Null for a node's own operands and outputs.
  Port* port = nullptr;
  // The f32 values that it takes and gives.
  std::vector<Use*> reads;
  Values makes;
};

struct Sites {
  // Each comes after those that it reads, back edges apart.
  std::vector<Site> all;
  // Uses that need f32 whatever the sites are: outputs, and such operands as a Resize's scales.
  std::vector<Use*> float_uses;
};

Sites sites_of(const Graph& graph);

// The value behind any invariant ports.
Value* origin_of(Value* value);
// The f16 value that a Cast has widened to this one, or null.
Value* half_behind(const Value& value);
// The constant that it is, or that it was widened from. Null for any other value.
const Tensor* stored_tensor(Value* value);

}  // namespace regraft::passes::precision
