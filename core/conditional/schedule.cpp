#include "regraft/core/conditional/schedule.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/conditional/tags.h"

namespace regraft {
namespace {

const Node* producer_of(const Use* use) { return use->value() ? use->value()->producer() : nullptr; }

bool gives_result(const Node& node) {
  return std::ranges::any_of(node.outputs(), [](const Value* output) {
    return std::ranges::any_of(output->uses(), [](const Use& use) { return !use.user(); });
  });
}

}  // namespace

std::vector<NodeList> eager_stages(const Graph& graph) {
  struct Place {
    int64_t stage = 0;
    bool is_fixed = true;
  };
  std::unordered_map<const Node*, Place> places;
  places.reserve(graph.nodes().size());
  int64_t last = 0;
  for (const Node& node : graph.nodes()) {
    // Constants take no time, so they do not hold back their readers.
    Place place{.stage = node.is("Constant") ? 0 : 1};
    for (const Use* use : node.inputs()) {
      if (!use->value()) continue;
      const Place source = producer_of(use) ? places.at(producer_of(use)) : Place{.is_fixed = false};
      place = {std::max(place.stage, source.stage + 1), place.is_fixed && source.is_fixed};
    }
    places.emplace(&node, place);
    last = std::max(last, place.stage);
  }
  for (const Node* node = graph.nodes().last(); node; node = node->previous()) {
    Place& place = places.at(node);
    if (!place.is_fixed) continue;
    place.stage = last;
    for (const Value* output : node->outputs()) {
      for (const Use& use : output->uses()) {
        if (use.user()) place.stage = std::min(place.stage, places.at(use.user()).stage - 1);
      }
    }
  }
  std::vector<NodeList> stages(last + 1);
  for (const Node& node : graph.nodes()) stages[places.at(&node).stage].push_back(&node);
  std::erase_if(stages, [](const NodeList& stage) { return stage.empty(); });
  return stages;
}

NodeList lazy_goals(const Graph& graph) {
  const bool chooses = has_choice(graph);
  NodeList goals;
  for (const Node& node : graph.nodes()) {
    if (!chooses || gives_result(node) || runs_regardless(node)) goals.push_back(&node);
  }
  return goals;
}

NodeList lazy_order(const Graph& graph) {
  NodeList order;
  std::unordered_set<const Node*> seen;
  // Each with the number of its inputs that have been followed.
  std::vector<std::pair<const Node*, size_t>> open;
  for (const Node* goal : lazy_goals(graph)) {
    if (seen.insert(goal).second) open.emplace_back(goal, 0);
    while (!open.empty()) {
      auto& [node, followed] = open.back();
      if (followed == node->inputs().size()) {
        order.push_back(node);
        open.pop_back();
      } else if (const Node* source = producer_of(node->inputs()[followed++]); source && seen.insert(source).second) {
        open.emplace_back(source, 0);
      }
    }
  }
  return order;
}

}  // namespace regraft
