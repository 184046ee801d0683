#pragma once

#include <cstddef>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft::pictures {

// The part of a graph that a picture shows. Work on a part takes time in line with the part.
class View {
 public:
  static View all_of(const Graph& graph) { return {graph, true}; }
  static View none_of(const Graph& graph) { return {graph, false}; }

  // Each also shows the nodes that enclose it. A node comes with its constants, but without its ports and bodies.
  void add(const Node& node);
  void add(const Port& port);
  // Its producer, its port, or the input that it is.
  void add(const Value& value);
  // With its ports and bodies, in order, for as long as `budget` lasts. Constants need no port, and are free.
  void add_whole(const Node& node, size_t& budget);
  // Highlights a node or a value.
  void mark(const void* item) { marked_.insert(item); }

  const Graph& graph() const { return *graph_; }
  bool is_whole() const { return is_whole_; }
  bool shows(const Node& node) const { return has(&node); }
  bool shows(const Port& port) const { return has(&port); }
  bool shows(const GraphInput& input) const { return has(input.value); }
  bool is_marked(const void* item) const { return marked_.contains(item); }
  // Those that are shown, in the graph's order.
  std::vector<const Node*> nodes_in(const Graph& graph) const;

 private:
  View(const Graph& graph, bool is_whole) : graph_(&graph), is_whole_(is_whole) {}
  bool has(const void* item) const { return is_whole_ || shown_.contains(item); }

  const Graph* graph_;
  bool is_whole_;
  std::unordered_set<const void*> shown_;
  std::unordered_set<const void*> marked_;
  std::unordered_map<const Graph*, std::vector<const Node*>> nodes_;
};

}  // namespace regraft::pictures
