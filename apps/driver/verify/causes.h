#pragma once

#include <span>
#include <vector>

#include "regraft/apps/driver/verify/space.h"

namespace regraft::probing {

// What some values are computed from. In each list the nearest comes first.
struct Causes {
  // The inputs whose elements matter, of those that are made up.
  std::vector<size_t> inputs;
  // The free variables whose sizes are read as numbers, and all those of the inputs met on the way.
  std::vector<size_t> measured;
  std::vector<size_t> variables;
  std::vector<const Node*> comparisons;
  // What the comparisons compare with, and then other small constants.
  std::vector<double> constants;
  // Nothing that varies from run to run is among them.
  bool is_fixed = true;
};

Causes causes_of(const Values& values, const InputSpace& space);

// What decides which way an If, a Loop, a choice or a node with a threshold goes.
Causes causes_of_branching(const Node& node, const InputSpace& space);

}  // namespace regraft::probing
