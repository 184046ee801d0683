#pragma once

#include <utility>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft {

// What an If's condition adds to the facts inside one branch: the symbols whose values it gives away.
class BranchFacts {
 public:
  BranchFacts(const Node& branch, size_t body);

  // The facts of an outer value, as they stand in the branch.
  Facts refine(Facts facts) const;
  // The facts of a result of the branch, in the terms of `other` wherever the two agree inside it.
  Facts generalize(Facts own, const Facts& other) const;

 private:
  void learn(const Value& condition, bool holds, int depth);
  void learn_equal(const Dim& a, const Dim& b);
  Dim refine(const Dim& dim) const;

  std::vector<std::pair<Symbol, int64_t>> values_;
};

}  // namespace regraft
