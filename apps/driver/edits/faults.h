#pragma once

#include <set>
#include <string>

#include "regraft/apps/driver/edits/shapes.h"

// Finds the node at which new inputs contradict a model.
namespace regraft::edits {

struct Fault {
  const Node* node = nullptr;
  // The node, and those whose bodies it is in.
  std::string place;
  std::string reason;
};
using Faults = std::vector<Fault>;

// Infers each node from the inputs' facts as they stand. Gives those that fail, unless a branch may avoid them.
Faults faults_of(const Graph& graph);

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
