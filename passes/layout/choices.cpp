#include "regraft/passes/layout/choices.h"

#include <algorithm>

namespace regraft::passes {
namespace {

constexpr Cost kEndless{.nodes = int64_t{1} << 62};

}  // namespace

Choices::Id Choices::add(const Cost& cost) {
  costs_.push_back(cost);
  edges_.emplace_back();
  return costs_.size() - 1;
}

void Choices::charge(Id choice, const Cost& cost) { costs_[choice] = costs_[choice] + cost; }

void Choices::forbid(Id choice) { forbidden_.push_back(choice); }

void Choices::require(Id choice, Id needed) {
  edges_[choice].push_back(ends_.size());
  edges_[needed].push_back(ends_.size() + 1);
  ends_.insert(ends_.end(), {needed, choice});
}

// Each saving pays for the nearest costs that it needs. One that is left over is worth all that it can still reach.
Choices::Selection Choices::cheapest_by(Cost (*weight)(const Cost&)) const {
  std::vector<Cost> unpaid(costs_.size());
  std::ranges::transform(costs_, unpaid.begin(), weight);
  for (const Id choice : forbidden_) unpaid[choice] = kEndless;
  std::vector<Cost> room(ends_.size());
  for (size_t edge = 0; edge < room.size(); edge += 2) room[edge] = kEndless;

  Selection selection{std::vector<bool>(costs_.size())};
  std::vector<size_t> reached_by(costs_.size());
  std::vector<size_t> last_search(costs_.size());
  size_t search = 0;
  std::vector<Id> reached;
  const auto nearest_unpaid = [&](Id saving) {
    reached.assign(1, saving);
    last_search[saving] = ++search;
    for (size_t next = 0; next < reached.size(); ++next) {
      for (const size_t edge : edges_[reached[next]]) {
        const Id end = ends_[edge];
        if (room[edge] == Cost() || last_search[end] == search || selection.has[end]) continue;
        last_search[end] = search;
        reached_by[end] = edge;
        if (unpaid[end] > Cost()) return end;
        reached.push_back(end);
      }
    }
    return saving;
  };
  for (Id saving = 0; saving < costs_.size(); ++saving) {
    while (unpaid[saving] < Cost() && !selection.has[saving]) {
      const Id debtor = nearest_unpaid(saving);
      if (debtor == saving) {
        for (const Id choice : reached) {
          selection.has[choice] = true;
          selection.cost = selection.cost + costs_[choice];
        }
        break;
      }
      Cost paid = std::min(-unpaid[saving], unpaid[debtor]);
      for (Id at = debtor; at != saving; at = ends_[reached_by[at] ^ 1]) paid = std::min(paid, room[reached_by[at]]);
      for (Id at = debtor; at != saving; at = ends_[reached_by[at] ^ 1]) {
        room[reached_by[at]] = room[reached_by[at]] - paid;
        room[reached_by[at] ^ 1] = room[reached_by[at] ^ 1] + paid;
      }
      unpaid[saving] = unpaid[saving] + paid;
      unpaid[debtor] = unpaid[debtor] - paid;
    }
  }
  return selection;
}

Choices::Selection Choices::cheapest() const {
  Selection selection = cheapest_by([](const Cost& cost) { return cost; });
  if (selection.cost.moved <= 0) return selection;
  selection = cheapest_by([](const Cost& cost) { return Cost{cost.moved, cost.nodes, cost.unfused}; });
  return selection.cost < Cost() ? selection : Selection{std::vector<bool>(costs_.size())};
}

}  // namespace regraft::passes
