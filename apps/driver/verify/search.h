#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "regraft/apps/driver/verify/screen.h"

namespace regraft::probing {

// A plan, and how the graph fared on it.
struct Trial {
  Plan plan;
  // Empty if the screen turned the plan down.
  std::vector<Data> inputs;
  Run run;
  // Greater for one that got further.
  int64_t progress = -1;
  bool passed_screen = false;

  // Nothing is known against it, though the evaluator may lack an op.
  bool is_viable() const { return run.is_finished() || run.end == Run::End::Unsupported; }
};

// Looks for inputs on which a graph runs.
class Search {
 public:
  // Without `wants_outputs`, an evaluation goes only as far as it might fail.
  Search(const Graph& graph, const InputSpace& space, bool wants_outputs);

  // The plainest plan that is viable, or else the one that got furthest. Later trials may cost only so much more.
  Trial find_first();
  // Tries the plan, and while it fails, up to `attempts` others near it. The `held` variables keep their sizes.
  Trial settle(const Plan& plan, int attempts = 0, std::span<const size_t> held = {});
  // Gives variables that are equal other sizes, as far as the screen allows. The first keeps its size, or the last.
  Plan spread(Plan plan, bool backwards);

  // From now on a run is given up at that effort, which no screen foresees where a loop's state grows.
  void limit_runs(Effort most) { most_per_run_ = most; }

  Effort spent() const { return spent_; }
  const WatchOptions& watch_options() const { return watch_options_; }
  // Why the evaluator could not run a node that it never did run. Empty if there is none.
  std::string unsupported() const;

 private:
  Trial attempt(const Plan& plan);
  bool is_too_large(const Plan& plan) const;

  const Graph& graph_;
  const InputSpace& space_;
  Screen screen_;
  bool wants_outputs_;
  bool trusts_screen_ = true;
  WatchOptions watch_options_;
  Effort spent_ = 0;
  Effort most_per_trial_;
  Effort most_per_run_ = WatchOptions().most_effort;
  double most_elements_;
  std::unordered_set<const Node*> ever_ran_;
  std::vector<std::pair<const Node*, std::string>> refusals_;
};

}  // namespace regraft::probing
