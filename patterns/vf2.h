#pragma once

#include <functional>
#include <span>
#include <vector>

#include "regraft/core/graph.h"

// Boost.Graph's VF2, for what no anchor leads to.
namespace regraft {

// The graph to look for. An edge runs from a producer to a user.
struct Sketch {
  struct Edge {
    size_t from = 0;
    size_t to = 0;
  };

  size_t vertex_count = 0;
  std::vector<Edge> edges;
  std::function<bool(size_t vertex, const Node& node)> vertex_fits;
  // Null admits any use.
  std::function<bool(size_t edge, const Use& use)> edge_fits;
};

// Visits each way to map the vertices to distinct `nodes`, and the edges to distinct uses among them, until `visit`
// returns true. True if it did. Earlier vertices are placed first.
bool for_each_embedding(const Sketch& sketch, std::span<Node* const> nodes,
                        const std::function<bool(std::span<Node* const> images)>& visit);

}  // namespace regraft
