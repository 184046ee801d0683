#pragma once

#include <cstdint>
#include <deque>
#include <queue>
#include <vector>

#include "regraft/core/graph.h"
#include "regraft/core/tables.h"

namespace regraft {

// Innermost graphs first, so that a body settles before its owner is seen again; within a graph, in order, so that
// facts flow forward once.
class Worklist {
 public:
  void push(Node& node) { push(node, node.graph().depth()); }
  void push(Node& node, int depth);
  // Null once it is empty.
  Node* pop();
  // A visit costs as much as the node is large, and a patch at any of its neighbours asks for one. So a large node
  // that keeps being visited in vain is made to wait for the rest of its graph.
  void note_vain_visit(const Node& node);

 private:
  struct Entry {
    int64_t position;
    int64_t ticket;
    Node* node;

    bool operator>(const Entry& other) const {
      return std::tie(position, ticket) > std::tie(other.position, other.ticket);
    }
  };

  // The nodes of one depth.
  struct Level {
    // Null if it is empty.
    Node* pop();

    // Most nodes come in their turn, and so need no heap.
    std::deque<Entry> in_order;
    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> others;
    std::deque<Node*> waiting;
  };

  struct State {
    bool is_queued = false;
    uint8_t vain_visits = 0;
  };

  std::deque<Level> levels_;
  // No deeper level holds a node.
  int deepest_ = -1;
  BySerial<Node, State> states_;
  int64_t pushes_ = 0;
};

}  // namespace regraft
