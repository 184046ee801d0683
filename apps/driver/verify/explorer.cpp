#include "regraft/apps/driver/verify/explorer.h"

#include <ranges>

namespace regraft::probing {

bool Probe::shows_branches() const {
  const auto is_empty = [](const Data& data) {
    return std::holds_alternative<Tensor>(data) && std::get<Tensor>(data).count() == 0;
  };
  return !oddity && (std::ranges::none_of(inputs, is_empty) || std::ranges::none_of(run.outputs, is_empty));
}

void Explorer::deliver(const Trial& trial, bool only_for_coverage) {
  if (!trial.passed_screen || trial.inputs.size() != space_.inputs().size()) return;
  Probe probe{
      .inputs = trial.inputs, .is_extreme = is_extreme_, .run = trial.run, .watch_options = search_.watch_options()};
  for (size_t k = 0; k < trial.inputs.size(); ++k) {
    const Filling& filling = trial.plan.fillings[k];
    probe.is_exact.push_back(!space_.inputs()[k].given && filling.is_exact);
    if (filling.oddity) probe.oddity = filling.oddity;
  }
  const bool shows = probe.shows_branches();
  const bool crosses = is_extreme_ && shows && !std::ranges::includes(crossed_, probe.run.crossings);
  if (only_for_coverage && !crosses && !coverage_.would_grow(probe.run.branches, shows)) return;
  if (!delivered_.insert(trial.plan.key()).second || !visit_(probe)) return;
  for (const Node* node : std::views::keys(probe.run.branches)) {
    const auto shown = coverage_.shown.lower_bound({node, 0});
    const bool has_good_one = shown != coverage_.shown.end() && shown->first == node;
    if (!witnesses_.contains(node) || (shows && !has_good_one)) witnesses_[node] = trial.plan;
  }
  coverage_.add(probe.run.branches, shows);
  if (!shows) return;
  for (const Node* node : std::views::keys(probe.run.crossings)) witnesses_.try_emplace(node, trial.plan);
  crossed_.insert_range(probe.run.crossings);
}

bool Explorer::offer(const Plan& plan, int attempts, std::span<const size_t> held) {
  if (delivered_.contains(plan.key())) return true;
  const Trial trial = search_.settle(plan, attempts, held);
  if (trial.is_viable()) deliver(trial);
  return trial.is_viable();
}

Trial Explorer::with_size(const Plan& plan, size_t variable, int64_t size) {
  constexpr int kAttempts = 12;
  const std::span held(&variable, 1);
  std::vector<size_t> equals;
  for (size_t k = 0; k < plan.sizes.size(); ++k) {
    if (plan.sizes[k] == plan.sizes[variable]) equals.push_back(k);
  }
  if (equals.size() == 1) return search_.settle(space_.resized(plan, held, size), kAttempts, held);
  Trial alone = search_.settle(space_.resized(plan, held, size));
  return alone.is_viable() ? alone : search_.settle(space_.resized(plan, equals, size), kAttempts, held);
}

const Plan* Explorer::witness(const Node* node) const {
  const auto found = witnesses_.find(node);
  return found == witnesses_.end() ? nullptr : &found->second;
}

}  // namespace regraft::probing
