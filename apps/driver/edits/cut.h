#pragma once

#include <string>
#include <utility>
#include <vector>

#include "regraft/core/interface.h"
#include "regraft/passes/edits.h"

namespace regraft::edits {

// The part of a graph between the values that an edit names.
class Cut {
 public:
  // Throws a UsageError for a wrong name.
  Cut(const Graph& graph, const Edits& edits);

  // Inner values that become inputs. They are given the names by which they were asked for.
  const Values& new_inputs() const { return new_inputs_; }
  // Declares them, by the facts as they now stand.
  void declare_new_inputs() const;

  // The named inputs, then the old ones that are still needed. Without a cut, this is the graph's own interface.
  Interface interface() const;

 private:
  const Graph& graph_;
  Values inputs_;
  Values new_inputs_;
  std::vector<Interface::Output> outputs_;
  bool is_whole_;
};

}  // namespace regraft::edits
