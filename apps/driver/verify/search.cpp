#include "regraft/apps/driver/verify/search.h"

#include "regraft/apps/driver/verify/repairs.h"
#include "regraft/core/evaluate.h"

namespace regraft::probing {
namespace {

constexpr Effort kMostPerRepair = 10'000'000'000;
constexpr double kElementAllowance = 1 << 22;

}  // namespace

Search::Search(const Graph& graph, const InputSpace& space, bool wants_outputs)
    : graph_(graph),
      space_(space),
      screen_(graph, space),
      wants_outputs_(wants_outputs),
      most_per_trial_(std::numeric_limits<Effort>::max()),
      most_elements_(4 * (space.count_elements(space.usual_plan()) + kElementAllowance)) {
  watch_options_.seed = space.usual_plan().seed;
}

bool Search::is_too_large(const Plan& plan) const {
  constexpr double kMostElements = 0x1p30;
  return space_.count_elements(plan) > std::min(most_elements_, kMostElements);
}

Trial Search::attempt(const Plan& plan) {
  Trial trial{plan};
  const auto turn_down = [&](Run::End end, std::string reason) {
    trial.run = {.end = end, .reason = std::move(reason)};
    return std::move(trial);
  };
  if (is_too_large(plan)) return turn_down(Run::End::Failed, "the inputs would be too large");
  WatchOptions options = watch_options_;
  options.most_effort = most_per_run_;
  try {
    Screen::Forecast forecast = screen_.check(plan);
    spent_ += forecast.run.effort;
    trial.progress = forecast.progress;
    if (!forecast.run.is_finished() && trusts_screen_) {
      trial.run = std::move(forecast.run);
      return trial;
    }
    if (forecast.effort > most_per_trial_) {
      trial.progress = -1;
      return turn_down(Run::End::Failed, "it would take too long");
    }
    trial.passed_screen = true;
    for (size_t k = 0; k < space_.inputs().size(); ++k) trial.inputs.push_back(space_.make(k, plan));
    if (!wants_outputs_ && trusts_screen_) {
      if (!forecast.last_doubt) return trial;
      options.last = forecast.last_doubt;
    }
  } catch (const Unsupported& error) {
    trial.progress = 0;
    return turn_down(Run::End::Failed, error.what());
  }
  constexpr Effort kEffortPerElement = 10;
  trial.run = watch(graph_, trial.inputs, options);
  spent_ += trial.run.effort + kEffortPerElement * static_cast<Effort>(space_.count_elements(plan));
  trial.progress = (trusts_screen_ ? trial.progress : 0) + std::ssize(trial.run.ran);
  ever_ran_.insert_range(trial.run.ran);
  if (trial.run.end == Run::End::Unsupported) refusals_.emplace_back(trial.run.node, trial.run.reason);
  return trial;
}

Trial Search::settle(const Plan& plan, int attempts, std::span<const size_t> held) {
  Trial best = attempt(plan);
  const Effort limit = spent_ + std::min(kMostPerRepair, most_per_trial_);
  std::unordered_set<std::string> tried{plan.key()};
  while (!best.is_viable() && attempts > 0) {
    std::optional<Trial> better;
    offer_repairs(space_, best.plan, best.run, !best.passed_screen, held, [&](const Plan& next) {
      if (!tried.insert(next.key()).second) return false;
      Trial trial = attempt(next);
      if (trial.is_viable() || trial.progress > best.progress) better = std::move(trial);
      if (spent_ > limit) attempts = 1;
      return --attempts == 0 || better.has_value();
    });
    if (!better) break;
    best = std::move(*better);
  }
  return best;
}

Trial Search::find_first() {
  constexpr int kAttempts = 1500;
  constexpr Effort kMostEffort = 20'000'000'000;
  constexpr int64_t kLongRun = 256;
  Trial best = settle(space_.usual_plan(), kAttempts);
  const auto consider = [&](const Plan& plan) {
    if (best.run.is_finished() || spent_ > kMostEffort) return;
    Trial trial = settle(plan, kAttempts / 4);
    const auto rating = [](const Trial& one) {
      return std::tuple(one.run.is_finished(), one.is_viable(), one.progress);
    };
    if (rating(trial) > rating(best)) best = std::move(trial);
  };
  if (std::ranges::any_of(space_.variables(), &InputSpace::Variable::is_free) && !best.is_viable()) {
    for (const int64_t size : {4, 1, 0}) consider(space_.usual_plan(size));
  }
  if (best.run.end == Run::End::Endless) {
    watch_options_.trips *= kLongRun;
    Trial longer = attempt(best.plan);
    if (longer.is_viable()) best = std::move(longer);
  }
  // The screen takes every loop to make a trip.
  if (!best.passed_screen) {
    trusts_screen_ = false;
    consider(space_.usual_plan());
  }
  constexpr Effort kAllowance = 200'000'000;
  most_per_trial_ = 4 * best.run.effort + kAllowance;
  most_elements_ = 4 * space_.count_elements(best.plan) + kElementAllowance;
  return best;
}

Plan Search::spread(Plan plan, bool backwards) {
  constexpr int kMostChecks = 24;
  const size_t count = plan.sizes.size();
  int checks = 0;
  for (size_t step = 0; step < count && checks < kMostChecks; ++step) {
    // From the far end, so that the near one keeps its size.
    const size_t index = backwards ? step : count - 1 - step;
    if (std::ranges::count(plan.sizes, plan.sizes[index]) == 1) continue;
    // An image's sides often have to be multiples of its strides.
    const int64_t old_size = plan.sizes[index];
    int64_t unused = old_size + 1;
    while (std::ranges::contains(plan.sizes, unused)) ++unused;
    for (const int64_t size : {unused, 2 * old_size}) {
      const Plan next = space_.resized(plan, {&index, 1}, size);
      if (std::ranges::contains(plan.sizes, size) || next.sizes == plan.sizes || is_too_large(next)) continue;
      ++checks;
      const Screen::Forecast forecast = screen_.check(next);
      spent_ += forecast.run.effort;
      if (!forecast.run.is_finished()) continue;
      plan = next;
      break;
    }
  }
  return plan;
}

std::string Search::unsupported() const {
  for (const auto& [node, reason] : refusals_) {
    if (!ever_ran_.contains(node)) return reason;
  }
  return {};
}

}  // namespace regraft::probing
