#include "regraft/apps/driver/verify/branches.h"

#include <algorithm>

#include "regraft/core/control_flow.h"

namespace regraft::probing {
namespace {

// Which values operand 0, or the number of trips, may have.
Interval possible_ways(const Node& node) {
  if (node.is("Loop")) {
    const Dim count = trip_count(node);
    const Dim bound = trip_bound(node);
    const int64_t most = count.is_unknown() ? (bound.is_unknown() ? kManyTrips : bound.range().max) : count.range().max;
    const int64_t least = count.is_unknown() ? (runs_at_least_once(node) ? 1 : 0) : count.range().min;
    return {std::clamp<int64_t>(least, 0, kManyTrips), std::clamp<int64_t>(most, 0, kManyTrips)};
  }
  if (!node.is("Select")) {
    const auto truth = known_truth(node.operand(0));
    return truth ? Interval{*truth ? 0 : 1, *truth ? 0 : 1} : Interval{0, 1};
  }
  const auto& contents = node.operand(0)->facts.contents;
  const Interval index = contents && contents->size() == 1 ? contents->front().range() : Interval();
  return {std::max<int64_t>(index.min, 0), std::min(index.max, static_cast<int64_t>(node.operand_count()) - 2)};
}

void add_open_branches(const Graph& graph, std::vector<Branch>& branches) {
  for (const Node& node : graph.nodes()) {
    if (!node.is_used() || (!node.is("If") && !node.is("Loop") && !is_choice(node))) continue;
    const Interval ways = possible_ways(node);
    for (int64_t way = ways.min; way <= ways.max && ways.min < ways.max; ++way) branches.emplace_back(&node, way);
    for (const auto& body : node.bodies()) {
      if (node.is("If") ? ways.contains(static_cast<int64_t>(body->index())) : ways.max > 0)
        add_open_branches(*body, branches);
    }
  }
}

}  // namespace

bool Coverage::would_grow(const Branches& branches, bool are_shown) const {
  return !std::ranges::includes(are_shown ? shown : reached, branches);
}

void Coverage::add(const Branches& branches, bool are_shown) {
  reached.insert_range(branches);
  if (are_shown) shown.insert_range(branches);
}

bool is_choice(const Node& node) {
  static const Name select = "Select";
  static const Name where = "Where";
  if ((node.op() != select && node.op() != where) || !node.operand(0)) return false;
  return node.op() == select || (node.operand(0)->shape() && product(*node.operand(0)->shape()) == 1);
}

std::vector<Branch> open_branches(const Graph& graph) {
  std::vector<Branch> branches;
  add_open_branches(graph, branches);
  return branches;
}

std::string describe_branch(const Branch& branch) {
  const auto& [node, way] = branch;
  std::string text = str("index {}", way);
  if (node->is("If")) text = way == 0 ? "the then branch" : "the else branch";
  if (node->is("Where")) text = way == 0 ? "a true condition" : "a false condition";
  if (node->is("Loop")) text = way == 0 ? "no trip" : way == 1 ? "one trip" : "several trips";
  return str("{}: {}", describe(*node), text);
}

}  // namespace regraft::probing
