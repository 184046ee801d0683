#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft::probing {

// One way that a node can go. An If or a one-element Where: 0 if the condition holds, or 1. A Select: its index.
// A Loop: 0 or 1 trips, or kManyTrips.
using Branch = std::pair<const Node*, int64_t>;
using Branches = std::set<Branch>;
inline constexpr int64_t kManyTrips = 2;

// The branches that probes have reached. One with no elements, or with a NaN among them, shows little of a branch.
struct Coverage {
  Branches reached;
  Branches shown;

  bool would_grow(const Branches& branches, bool are_shown) const;
  void add(const Branches& branches, bool are_shown);
};

// Whether it gives one of its operands whole, as operand 0 says: a Select, or a Where on one element.
bool is_choice(const Node& node);

// In the graph's order, at every depth, and without those that the facts settle or rule out.
std::vector<Branch> open_branches(const Graph& graph);

// "If 'name': the else branch".
std::string describe_branch(const Branch& branch);

}  // namespace regraft::probing
