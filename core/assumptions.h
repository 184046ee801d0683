#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft {

// The user's promise about a named dimension of the inputs: bounds on it, or that it equals another.
struct Assumption {
  Name dimension;
  std::variant<Interval, Name> claim;
};

// "batch>=1", "seq<512", "batch==1", "query==key". Throws a UsageError.
Assumption parse_assumption(std::string_view text);

// While it lives, the graph's inputs are narrowed as promised. Their declared types come back afterwards, so the
// interface does not change. Throws a UsageError for an unknown dimension, or promises that contradict each other.
class Assuming {
 public:
  Assuming(Graph& graph, std::span<const Assumption> assumptions);
  Assuming(const Assuming&) = delete;
  Assuming& operator=(const Assuming&) = delete;
  ~Assuming();

 private:
  Graph& graph_;
  std::vector<Type> declared_;
};

}  // namespace regraft
