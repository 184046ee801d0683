#pragma once

#include <cstddef>
#include <vector>

#include "regraft/passes/layout/cost.h"

namespace regraft::passes {

// Choices of yes or no, each with a cost that may be negative, and some of which need others. The cheapest set is a
// minimum cut.
class Choices {
 public:
  using Id = size_t;

  Id add(const Cost& cost = {});
  void charge(Id choice, const Cost& cost);
  void forbid(Id choice);
  void require(Id choice, Id needed);

  struct Selection {
    std::vector<bool> has;
    Cost cost;
  };
  // The smallest of the cheapest sets that add neither nodes nor moved data. It may be empty.
  Selection cheapest() const;

 private:
  Selection cheapest_by(Cost (*weight)(const Cost&)) const;

  std::vector<Cost> costs_;
  std::vector<Id> forbidden_;
  // Need k runs from ends_[2k + 1] to ends_[2k]. Each choice lists the entries at the far end of its needs, both ways.
  std::vector<Id> ends_;
  std::vector<std::vector<size_t>> edges_;
};

}  // namespace regraft::passes
