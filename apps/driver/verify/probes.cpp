#include "regraft/apps/driver/verify/probes.h"

#include <cmath>
#include <ranges>

#include "regraft/apps/driver/verify/seek.h"
#include "regraft/apps/driver/verify/thresholds.h"

namespace regraft::probing {
namespace {

constexpr Effort kEffortForVariety = 2'500'000'000;
constexpr Effort kEffortForBranches = 2'500'000'000;
constexpr Effort kEffortForExtremes = 300'000'000;
constexpr int kRepairs = 32;
// How many sizes and settings get probes of their own.
constexpr size_t kMostSingled = 8;

// Departs from a plan that runs in one way after another. Those that tell most come first.
class Variety {
 public:
  using Step = std::function<void()>;

  Variety(Explorer& explorer, Plan base, bool includes_oddities)
      : explorer_(explorer), space_(explorer.space()), base_(std::move(base)) {
    const std::vector<size_t> singled = singled_variables();
    add([this] { vary_sizes([](int64_t size) { return size + (size > 2 ? 4 : 1); }, false, 1); });
    add([this] { vary_sizes([](int64_t size) { return size < 32 ? 1 : size; }, false, 2); });
    for (const size_t variable : singled) add_size(variable, 0);
    add_settings();
    add_values(
        [](const InputSpace::Input& input) { return on_data(input, Filling::uniform(-8, 8), Filling::whole(-9, 9)); });
    add([this] { vary_optional_inputs(); });
    add([this] { vary_sizes([](int64_t size) { return size; }, true, 3); });
    for (const size_t variable : singled) add_size(variable, 1);
    add_more_values(includes_oddities);
    // Beyond the small numbers that a model or a rule is likely to hold.
    for (const size_t variable : singled) add_size(variable, 67);
    add_flag_combinations();
    usual_steps_ = steps_.size();
    add_extreme_values(includes_oddities);
  }

  std::span<const Step> steps() const { return std::span(steps_).first(usual_steps_); }
  std::span<const Step> extreme_steps() const { return std::span(steps_).subspan(usual_steps_); }

 private:
  using Choose = std::function<std::optional<Filling>(const InputSpace::Input&)>;

  static std::optional<Filling> on_data(const InputSpace::Input& input, std::optional<Filling> for_floats,
                                        std::optional<Filling> for_integers = std::nullopt) {
    if (input.hint.use != Hint::Use::Data) return std::nullopt;
    return is_float(input.element) ? std::move(for_floats) : std::move(for_integers);
  }

  void add(Step step) { steps_.push_back(std::move(step)); }

  std::vector<size_t> singled_variables() const {
    std::vector<size_t> all;
    for (size_t k = 0; k < space_.variables().size(); ++k) {
      if (space_.variables()[k].is_free()) all.push_back(k);
    }
    return space_.representatives(all, kMostSingled);
  }

  // Sizes that are equal stay so at first, since they may have to be.
  void vary_sizes(int64_t (*change)(int64_t), bool backwards, uint64_t round) {
    Plan plan = base_;
    plan.seed += round;
    for (size_t k = 0; k < plan.sizes.size(); ++k)
      plan = space_.resized(std::move(plan), {&k, 1}, change(base_.sizes[k]));
    const bool is_all_ones = change(2) == 1;
    if (is_all_ones || !explorer_.offer(explorer_.search().spread(plan, backwards))) explorer_.offer(plan, kRepairs);
  }

  void add_size(size_t variable, int64_t size) {
    if (!space_.variables()[variable].range.contains(size) || base_.sizes[variable] == size) return;
    add([=, this] {
      const Trial trial = explorer_.with_size(base_, variable, size);
      if (trial.is_viable()) explorer_.deliver(trial);
    });
  }

  // Both values of a flag, and a few of a count.
  void add_settings() {
    size_t count = 0;
    for (size_t k = 0; k < space_.inputs().size() && count < kMostSingled; ++k) {
      const InputSpace::Input& input = space_.inputs()[k];
      const bool is_flag = input.element == ElementType::Bool || input.hint.use == Hint::Use::Mask;
      if (input.given || (!is_flag && input.hint.use != Hint::Use::Count)) continue;
      ++count;
      for (const double value : is_flag ? std::vector<double>{1, 0} : std::vector<double>{0, 1, 7, -1}) {
        add([=, this] {
          Plan plan = base_;
          plan.fillings[k] = Filling::listed({value});
          plan.fillings[k].is_exact = true;
          explorer_.offer(plan);
        });
      }
    }
  }

  // They may act together without any branch, as factors.
  void add_flag_combinations() {
    constexpr size_t kMostFlags = 4;
    std::vector<size_t> flags;
    for (size_t k = 0; k < space_.inputs().size() && flags.size() < kMostFlags; ++k) {
      const InputSpace::Input& input = space_.inputs()[k];
      if (!input.given && input.element == ElementType::Bool && product(input.shape) == 1) flags.push_back(k);
    }
    if (flags.size() < 2) return;
    for (size_t bits = 0; bits < size_t{1} << flags.size(); ++bits) {
      add([=, this] {
        Plan plan = base_;
        for (size_t k = 0; k < flags.size(); ++k)
          plan.fillings[flags[k]] = Filling::listed({static_cast<double>(bits >> k & 1)});
        explorer_.offer(plan);
      });
    }
  }

  // All the inputs at once, and if the model does not take that, the first few one by one.
  void add_values(const Choose& choose) {
    const uint64_t round = steps_.size();
    add([=, this] {
      Plan all = base_;
      all.seed += round;
      std::vector<size_t> changed;
      for (size_t k = 0; k < all.fillings.size(); ++k) {
        const InputSpace::Input& input = space_.inputs()[k];
        const auto filling = input.given || input.declared->default_value ? std::nullopt : choose(input);
        if (!filling) continue;
        all.fillings[k] = *filling;
        changed.push_back(k);
      }
      if (changed.empty() || explorer_.offer(all) || changed.size() == 1) return;
      for (const size_t k : changed | std::views::take(kMostSingled / 2)) {
        Plan one = base_;
        one.fillings[k] = all.fillings[k];
        explorer_.offer(one);
      }
    });
  }

  void add_more_values(bool includes_oddities) {
    using Input = InputSpace::Input;
    // What an epsilon is for.
    add_values([](const Input& input) { return on_data(input, Filling::uniform(-2e-3, 2e-3)); });
    add_values([](const Input& input) { return on_data(input, Filling::whole(0, 0)); });
    // What a logarithm takes, and what overflows a narrower integer.
    add_values([](const Input& input) { return on_data(input, Filling::uniform(0.1, 3), Filling::whole(1, 300)); });
    // Zeros and ties, and whatever the input is compared with.
    add_values([](const Input& input) {
      Filling filling{.pattern = Filling::Pattern::Among, .values = {-2, -1, -0.5, 0, 0, 0.5, 1, 2}, .is_exact = true};
      for (int copies = 0; copies < 2; ++copies) filling.values.append_range(input.hint.landmarks);
      return on_data(input, filling, filling);
    });
    // Masks with holes, and indices from the end or out of their usual order.
    add_values([](const Input& input) -> std::optional<Filling> {
      if (input.hint.use == Hint::Use::Mask) return Filling::whole(0, 1);
      if (input.hint.use != Hint::Use::Index || !input.hint.usual.cap) return std::nullopt;
      const bool counts_from_end = input.hint.usual.pattern == Filling::Pattern::Whole;
      return Filling::up_to(Filling::Pattern::Whole, counts_from_end ? -1 : input.hint.usual.low,
                            min(*input.hint.usual.cap, counts_from_end ? 0 : 64));
    });
    if (!includes_oddities) return;
    for (const double oddity : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
      add_values([=](const Input& input) { return on_data(input, Filling{.oddity = oddity}); });
    }
  }

  // What overflows an exponential, and what a narrower type or a float cannot hold.
  void add_extreme_values(bool includes_oddities) {
    using Input = InputSpace::Input;
    add_values([](const Input& input) { return on_data(input, Filling::uniform(-120, 120)); });
    if (!includes_oddities) return;
    add_values([](const Input& input) {
      const double least = bit_width(input.element) == 64 ? 0x1p40 : 0x1p25;
      return bit_width(input.element) >= 32 ? on_data(input, std::nullopt, Filling::whole(least, 2 * least))
                                            : std::nullopt;
    });
  }

  // Defaults are replaced, and optionals left empty.
  void vary_optional_inputs() {
    Plan floats = base_;
    Plan others = base_;
    Plan absent = base_;
    for (size_t k = 0; k < base_.fillings.size(); ++k) {
      const InputSpace::Input& input = space_.inputs()[k];
      if (input.given) continue;
      if (input.is_optional) absent.fillings[k] = {Filling::Pattern::Absent};
      if (!input.declared->default_value) continue;
      if (is_float(input.element)) floats.fillings[k] = {Filling::Pattern::NearDefault};
      if (!is_float(input.element)) others.fillings[k] = input.hint.usual;
    }
    for (const Plan& plan : {floats, others, absent}) explorer_.offer(plan);
  }

  Explorer& explorer_;
  const InputSpace& space_;
  Plan base_;
  std::vector<Step> steps_;
  size_t usual_steps_ = 0;
};

}  // namespace

Exploration for_each_probe(const Graph& graph, const Feed& feed, const ProbeOptions& options, const VisitProbe& visit) {
  const InputSpace space(graph, feed, options.limits);
  Explorer explorer(graph, space, visit);
  Search& search = explorer.search();
  const Trial first = search.find_first();
  explorer.deliver(first);
  Exploration exploration{.failure = first.run.reason};
  const bool is_settled =
      std::ranges::all_of(space.inputs(), [](const auto& input) { return input.given.has_value(); });

  Effort limit = search.spent() + kEffortForVariety;
  int64_t least_probes = 3;
  const auto must_stop = [&] {
    const bool must = options.most_probes ? explorer.delivered() >= *options.most_probes
                                          : search.spent() > limit && explorer.delivered() >= least_probes;
    exploration.was_cut_short |= must;
    return must;
  };
  if (first.is_viable() && !is_settled) {
    const Variety variety(explorer, first.plan, options.includes_oddities);
    for (const Variety::Step& step : variety.steps()) {
      if (options.only_for_branches || must_stop()) break;
      step();
    }
    // Even a large model is worth a few runs for a branch.
    limit = search.spent() + std::max(kEffortForBranches, 6 * first.run.effort);
    least_probes = 0;
    seek_branches(explorer, open_branches(graph), must_stop);

    limit = search.spent() + kEffortForExtremes;
    const auto has_had_enough = [&] {
      return !options.includes_extremes ||
             (options.most_probes ? must_stop() : exploration.was_cut_short || search.spent() > limit);
    };
    explorer.go_to_extremes();
    search.limit_runs(4 * first.run.effort + kEffortForExtremes / 32);
    for (const Variety::Step& step : variety.extreme_steps()) {
      if (!options.only_for_branches && !has_had_enough()) step();
    }
    seek_crossings(explorer, open_crossings(graph), has_had_enough);
  }
  exploration.unsupported = search.unsupported();
  exploration.reached = explorer.coverage().reached;
  return exploration;
}

}  // namespace regraft::probing
