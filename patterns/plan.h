#pragma once

#include <vector>

#include "regraft/patterns/pattern.h"
#include "regraft/patterns/vf2.h"

namespace regraft {

// A node or a choice that nothing else in the pattern reads, so that the search has to look for it.
struct Goal {
  Var var;
  // The Loop or If that it lies in, if any.
  Var owner;
  size_t body = 0;
};

// Where the search for a pattern starts, and what is left to find once the root has matched.
struct Plan {
  Var root;
  // Empty means any.
  std::vector<Name> root_ops;
  std::vector<Goal> goals;
};

// Throws an Error if the pattern has no node, or is too large to search.
Plan plan_of(const Pattern& pattern);

// The nodes at which a goal could match, going by the uses of the values bound so far. Nothing if it reads none.
std::optional<std::vector<Node*>> candidates_by_use(const Pattern& pattern, Var goal, const Match& match);

// A goal's node and those that it surely comes from, with a vertex for each. None for a choice.
std::pair<Vars, Sketch> sketch_of(const Pattern& pattern, Var goal);

// Whether a node pattern admits the node's op.
bool admits_op(const NodePattern& pattern, const Node& node);

}  // namespace regraft
