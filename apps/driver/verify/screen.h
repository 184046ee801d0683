#pragma once

#include <unordered_map>
#include <vector>

#include "regraft/apps/driver/verify/space.h"
#include "regraft/apps/driver/verify/watch.h"

namespace regraft::probing {

// Infers a copy of the graph with a plan's sizes and small values. That finds most bad plans at little cost.
class Screen {
 public:
  struct Forecast {
    // It has Failed, or else Finished with no outputs. Its effort is that of the screening.
    Run run;
    // How many nodes come before the one that fails.
    int64_t progress = 0;
    // Of evaluating the graph, as far as it is known.
    Effort effort = 0;
    // The last node of the main graph that may yet fail on account of values. Null if there is none.
    const Node* last_doubt = nullptr;
  };

  Screen(const Graph& graph, const InputSpace& space);

  Forecast check(const Plan& plan);

 private:
  struct Twin {
    const Node* node;
    int64_t number;
  };

  Facts input_facts(size_t input, const Plan& plan) const;

  const InputSpace& space_;
  Graph copy_;
  std::unordered_map<const Node*, Twin> originals_;
};

}  // namespace regraft::probing
