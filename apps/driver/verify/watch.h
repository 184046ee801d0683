#pragma once

#include <limits>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "regraft/apps/driver/verify/branches.h"
#include "regraft/core/data.h"

namespace regraft::probing {

// Work is counted, not timed, so that the same models get the same probes. A unit is roughly a nanosecond.
using Effort = int64_t;
inline constexpr Effort kEffortPerNode = 2000;
// The evaluator's work is mostly multiply-adds.
inline constexpr int64_t kWorkPerEffort = 8;

struct WatchOptions {
  // The most trips of a loop whose length the graph does not bound.
  int64_t trips = 4096;
  // For the ops that draw random numbers.
  uint64_t seed = 0;
  // A node of the main graph. The run counts as finished, with no outputs, once this one has.
  const Node* last = nullptr;
  // The run counts as failed once its nodes and their elements come to more.
  Effort most_effort = std::numeric_limits<Effort>::max();
};

// An evaluation, and what was seen of it.
struct Run {
  enum class End {
    Finished,
    Failed,       // the model fails on these inputs
    Unsupported,  // the evaluator does
    Endless,      // a loop went over the limit
  };

  End end = End::Finished;
  std::vector<Data> outputs;
  // Unless it finished: why not, at which node if that is known, and on operands of which shapes.
  std::string reason;
  const Node* node = nullptr;
  std::vector<Ints> operand_shapes;

  std::unordered_set<const Node*> ran;
  // Those whose result the outputs are computed from.
  Branches branches;
  // As thresholds.h means them.
  Branches crossings;
  // For a comparison of two numbers, the first less the second. For a Select, its index. Both as first met.
  std::unordered_map<const Node*, double> measures;
  Effort effort = 0;

  bool is_finished() const { return end == End::Finished; }
};

Run watch(const Graph& graph, std::span<const Data> inputs, const WatchOptions& options);

}  // namespace regraft::probing
