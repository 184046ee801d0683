#include "regraft/apps/driver/verify/seek.h"

#include <cmath>
#include <deque>
#include <ranges>

#include "regraft/apps/driver/verify/causes.h"

namespace regraft::probing {
namespace {

// How many of the nearest inputs and sizes are turned.
constexpr size_t kMostKnobs = 6;

bool can_be_size(double number) { return number >= 0 && number <= 0x1p20; }

// Turns one input or size at a time. A plan that flips one of the comparisons behind the condition becomes a new
// start, which gets past a conjunction.
class Seeker {
 public:
  Seeker(Explorer& explorer, const Branch& goal, int attempts, const std::function<bool()>& must_stop)
      : explorer_(explorer),
        space_(explorer.space()),
        goal_(goal),
        must_stop_(must_stop),
        causes_(causes_of_branching(*goal.first, space_)),
        attempts_left_(attempts) {
    constexpr size_t kMostComparisons = 16;
    causes_.comparisons.resize(std::min(causes_.comparisons.size(), kMostComparisons));
    if (goal.first->is("Select")) causes_.comparisons.push_back(goal.first);
    if (goal.first->is("Select") || goal.first->is("Loop")) numbers_.push_back(static_cast<double>(goal.second));
    for (const double constant : causes_.constants) {
      // A Slice may count from the end.
      const double number = goal.first->is("Slice") ? std::abs(constant) : constant;
      for (const double near : {number, number + 1, number - 1}) add_once(numbers_, near);
    }
    for (const double number : {0, 1, 2, 3, -1, 4, 5, 8, 33}) add_once(numbers_, number);
  }

  void seek(const Plan& first) {
    starts_.push_back(first);
    while (!starts_.empty() && !is_done()) {
      const Plan start = std::move(starts_.front());
      starts_.pop_front();
      const auto inputs = causes_.inputs | std::views::take(kMostKnobs);
      redraw(start, 0, 4);
      for (const size_t variable : causes_.measured | std::views::take(kMostKnobs)) turn_size(start, variable);
      for (const size_t input : inputs) spread_values(start, input);
      for (const size_t input : inputs) turn_value(start, input);
      redraw(start, 4, 24);
    }
  }

 private:
  using Measures = std::unordered_map<const Node*, double>;
  using Turn = std::function<Measures(double)>;

  bool is_done() const { return attempts_left_ <= 0 || explorer_.has_shown(goal_) || must_stop_(); }

  Measures note(const Trial& trial) {
    --attempts_left_;
    if (!trial.run.is_finished()) return {};
    explorer_.deliver(trial, true);
    std::string signs;
    for (const Node* comparison : causes_.comparisons) {
      const auto found = trial.run.measures.find(comparison);
      const bool is_equal = comparison->is("Equal");
      signs += found == trial.run.measures.end() ? '?'
               : found->second == 0              ? '0'
               : is_equal || found->second > 0   ? '+'
                                                 : '-';
    }
    if (signs_.insert(signs).second && signs_.size() > 1 && causes_.comparisons.size() > 1)
      starts_.push_back(trial.plan);
    return trial.run.measures;
  }

  Measures try_plan(const Plan& plan, int attempts = 0) {
    if (is_done() || !tried_.insert(plan.key()).second) return {};
    return note(explorer_.search().settle(plan, attempts));
  }

  Measures try_filling(Plan plan, size_t input, Filling filling) {
    // The branch may want other sizes.
    constexpr int kAttempts = 4;
    plan.fillings[input] = std::move(filling);
    return try_plan(plan, space_.inputs()[input].hint.landmarks.empty() ? 0 : kAttempts);
  }

  // Other draws, ever further from the usual scale.
  void redraw(const Plan& start, int from, int to) {
    constexpr double kScales[] = {1, 1, 4, 1, 16, 0.05, 1, 200};
    for (int round = from; round < to && !causes_.inputs.empty(); ++round) {
      Plan plan = start;
      plan.seed += 1000 + round;
      for (const size_t input : causes_.inputs) {
        if (plan.fillings[input].pattern != Filling::Pattern::Uniform) continue;
        plan.fillings[input].low *= kScales[round % std::size(kScales)];
        plan.fillings[input].high *= kScales[round % std::size(kScales)];
      }
      try_plan(plan);
    }
  }

  // Values that still differ from each other come first, since they tell more.
  void spread_values(const Plan& start, size_t index) {
    const InputSpace::Input& input = space_.inputs()[index];
    if (input.is_optional) {
      try_filling(start, index, {Filling::Pattern::Absent});
      try_filling(start, index, input.hint.usual);
    }
    if (!is_float(input.element)) return;
    for (const double number : causes_.constants) {
      for (const double reach : {std::max(std::abs(number), 1.0), std::max(std::abs(number), 1e-3) / 64}) {
        try_filling(start, index, Filling::uniform(number, number + reach));
        try_filling(start, index, Filling::uniform(number - reach, number));
      }
    }
    for (const double scale : {1.0, -1.0, 30.0, -30.0, 1e-4, -1e-4, 1e4, -1e4})
      try_filling(start, index, Filling::uniform(std::min(scale, scale / 4), std::max(scale, scale / 4)));
    for (const double oddity : {std::nan(""), HUGE_VAL}) {
      const auto is_asked = [](const Use& use) { return use.user() && use.user()->op().text().starts_with("Is"); };
      if (std::ranges::any_of(input.declared->value->uses(), is_asked)) try_filling(start, index, {.oddity = oddity});
    }
  }

  void turn_value(const Plan& start, size_t index) {
    const InputSpace::Input& input = space_.inputs()[index];
    const Turn turn = [&](double number) {
      Filling filling = Filling::listed({number});
      filling.is_exact = std::ranges::contains(input.hint.landmarks, number);
      return try_filling(start, index, filling);
    };
    if (input.element == ElementType::Bool || input.element == ElementType::String) {
      for (size_t k = 0; k < std::max<size_t>(input.hint.words.size(), 2); ++k) turn(static_cast<double>(k));
    } else {
      turn_through_numbers(turn, !is_float(input.element));
    }
  }

  void turn_size(const Plan& start, size_t variable) {
    const Turn turn = [&](double number) {
      if (is_done() || !can_be_size(number)) return Measures();
      const auto size = static_cast<int64_t>(number);
      if (!tried_.insert(space_.resized(start, {&variable, 1}, size).key()).second) return Measures();
      return note(explorer_.with_size(start, variable, size));
    };
    turn_through_numbers(turn, true);
  }

  // Then, taking each comparison to be linear in the knob, it goes to where that one would tip.
  void turn_through_numbers(const Turn& turn, bool is_whole) {
    std::vector<std::pair<double, Measures>> readings;
    for (const double number : numbers_) {
      if (is_whole && number != std::floor(number)) continue;
      if (Measures measures = turn(number); !measures.empty()) readings.emplace_back(number, std::move(measures));
    }
    if (readings.size() < 2) return;
    const auto& [first, at_first] = readings[readings.size() - 2];
    const auto& [second, at_second] = readings.back();
    for (const Node* node : causes_.comparisons) {
      if (!at_first.contains(node) || !at_second.contains(node)) continue;
      const double wanted = node == goal_.first && node->is("Select") ? static_cast<double>(goal_.second) : 0;
      const double slope = (at_second.at(node) - at_first.at(node)) / (second - first);
      const double tip = first + (wanted - at_first.at(node)) / slope;
      if (!std::isfinite(tip)) continue;
      const double step = is_whole ? 1 : std::max(std::abs(tip), 1e-3) / 64;
      const double centre = is_whole ? std::round(tip) : tip;
      for (const double number : {centre + step, centre - step, centre}) turn(number);
    }
  }

  Explorer& explorer_;
  const InputSpace& space_;
  Branch goal_;
  const std::function<bool()>& must_stop_;
  Causes causes_;
  std::vector<double> numbers_;
  std::deque<Plan> starts_;
  std::unordered_set<std::string> tried_;
  std::unordered_set<std::string> signs_;
  int attempts_left_;
};

// `>` and `>=` differ only there.
void probe_edges(Explorer& explorer, const Node& node) {
  const Plan start = *explorer.witness(&node);
  constexpr size_t kFew = 2;
  const Causes causes = causes_of_branching(node, explorer.space());
  if (causes.comparisons.empty()) return;
  for (const size_t variable : causes.measured | std::views::take(kFew)) {
    for (const double number : causes.constants | std::views::take(kFew)) {
      if (!can_be_size(number)) continue;
      const Trial trial = explorer.with_size(start, variable, static_cast<int64_t>(number));
      if (trial.is_viable()) explorer.deliver(trial);
    }
  }
  for (const size_t input : causes.inputs | std::views::take(kFew)) {
    for (const double number : causes.constants | std::views::take(kFew)) {
      if (!std::ranges::contains(explorer.space().inputs()[input].hint.landmarks, number)) continue;
      Plan plan = start;
      plan.fillings[input] = Filling::listed({number});
      plan.fillings[input].is_exact = true;
      explorer.offer(plan);
    }
  }
}

}  // namespace

void seek_branches(Explorer& explorer, std::span<const Branch> branches, const std::function<bool()>& must_stop) {
  // A branch within another can be sought only once that one is reached.
  Branches sought;
  for (bool has_sought = true; std::exchange(has_sought, false);) {
    for (const Branch& branch : branches) {
      constexpr size_t kMostGoals = 512;
      constexpr int kAttempts = 400;
      if (must_stop() || sought.size() >= kMostGoals) return;
      const Plan* start = explorer.witness(branch.first);
      if (!start || explorer.has_shown(branch) || !sought.insert(branch).second) continue;
      Seeker(explorer, branch, kAttempts, must_stop).seek(*start);
      has_sought = true;
    }
  }
  constexpr size_t kMostEdges = 16;
  std::vector<const Node*> nodes;
  for (const Node* node : std::views::keys(branches)) {
    if (explorer.witness(node) && nodes.size() < kMostEdges) add_once(nodes, node);
  }
  for (const Node* node : nodes) {
    if (!must_stop()) probe_edges(explorer, *node);
  }
}

void seek_crossings(Explorer& explorer, std::span<const Branch> crossings, const std::function<bool()>& must_stop) {
  constexpr int kAttempts = 120;
  int goals_left = 64;
  for (const Branch& crossing : crossings) {
    if (goals_left == 0 || must_stop()) return;
    const Plan* start = explorer.witness(crossing.first);
    if (!start || explorer.has_shown(crossing)) continue;
    --goals_left;
    Seeker(explorer, crossing, kAttempts, must_stop).seek(*start);
  }
}

}  // namespace regraft::probing
