#include "regraft/io/pictures/view.h"

#include <algorithm>
#include <ranges>

namespace regraft::pictures {

void View::add(const Node& node) {
  if (!shown_.insert(&node).second) return;
  nodes_[&node.graph()].push_back(&node);
  if (node.graph().owner()) add(*node.graph().owner());
  constexpr size_t kMaxConstants = 16;
  for (const Use* use : node.inputs() | std::views::take(kMaxConstants)) {
    if (use->value() && use->value()->produced_by("Constant")) add(*use->value()->producer());
  }
}

void View::add(const Port& port) {
  shown_.insert(&port);
  add(port.node());
}

void View::add(const Value& value) {
  if (value.port()) return add(*value.port());
  if (value.producer()) return add(*value.producer());
  shown_.insert(&value);
  if (value.graph().owner()) add(*value.graph().owner());
}

void View::add_whole(const Node& node, size_t& budget) {
  if (node.is("Constant") || budget == 0) return;
  --budget;
  add(node);
  for (const Port* port : node.ports()) {
    if (budget == 0 || (port->role() == Role::Invariant && port->parameter()->constant())) continue;
    --budget;
    add(*port);
  }
  for (const auto& body : node.bodies()) {
    for (const Node* inner = body->nodes().first(); inner && budget > 0; inner = inner->next())
      add_whole(*inner, budget);
  }
}

std::vector<const Node*> View::nodes_in(const Graph& graph) const {
  std::vector<const Node*> nodes;
  if (is_whole_) {
    for (const Node& node : graph.nodes()) nodes.push_back(&node);
  } else if (const auto found = nodes_.find(&graph); found != nodes_.end()) {
    nodes = found->second;
    std::ranges::sort(nodes, {}, &Node::position);
  }
  return nodes;
}

}  // namespace regraft::pictures
