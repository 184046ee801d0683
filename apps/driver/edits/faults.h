#pragma once

#include <set>
#include <string>

#include "regraft/apps/driver/edits/shapes.h"

// Finds the node at which new inputs contradict a model.
namespace regraft::edits {

class FaultFinder {
 public:
  FaultFinder() = default;
  // Nodes that fail in the graph as it is now are not held against an edit.
  explicit FaultFinder(Graph& graph);

  // Throws an Error that names the first node that fails whenever it runs, unless a branch may avoid it.
  void check(Graph& graph) const;
  // The same if the graph fails at each of a few other sizes of the axes, as when it has the old size in a Reshape.
  void check_opened(Graph& graph, const std::vector<Resizing::OpenedAxis>& axes) const;

 private:
  std::set<std::string> excused_;
};

}  // namespace regraft::edits
