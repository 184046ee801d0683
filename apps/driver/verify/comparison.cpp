#include "regraft/apps/driver/verify/comparison.h"

#include <cmath>
#include <ranges>

#include "regraft/apps/driver/edits/names.h"
#include "regraft/apps/driver/verify/nudge.h"
#include "regraft/core/text/spell.h"
#include "regraft/io/held_signals.h"

namespace regraft::probing {
namespace {

// A runtime that dies is taken for a run that never ends.
Run run_side(const Side& side, std::span<const Data> inputs, const WatchOptions& options) {
  if (!side.session) return watch(*side.graph, inputs, options);
  NamedInputs named;
  for (size_t k = 0; k < inputs.size(); ++k) named.emplace_back(side.graph->inputs()[k].value->name, inputs[k]);
  Strings outputs;
  for (const GraphOutput& output : side.graph->outputs()) outputs.push_back(output.name);
  try {
    return {.outputs = side.session(named, outputs)};
  } catch (const RuntimeDied& error) {
    return {.end = Run::End::Endless, .reason = error.what()};
  } catch (const Error& error) {
    return {.end = Run::End::Failed, .reason = error.what()};
  }
}

std::string describe_inputs(const Graph& graph, std::span<const Data> inputs) {
  constexpr size_t kMostInputs = 6;
  constexpr int64_t kMostElements = 4;
  Strings parts;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const auto* tensor = std::get_if<Tensor>(&inputs[k]);
    const auto* sequence = std::get_if<Sequence>(&inputs[k]);
    const auto& usual = graph.inputs()[k].default_value;
    if (tensor && usual && tensor->storage() == usual->storage()) continue;
    const std::string value = tensor     ? spell(*tensor, kMostElements)
                              : sequence ? str("{} items", sequence->items.size())
                                         : "nothing";
    parts.push_back(str("{} = {}", graph.inputs()[k].value->name, value));
  }
  if (parts.size() > kMostInputs) {
    parts[kMostInputs - 1] = str("{} more", parts.size() - kMostInputs + 1);
    parts.resize(kMostInputs);
  }
  return parts.empty() ? "" : str(" (with {})", join(parts));
}

// Whatever graph they are of.
Ints ways_taken(const Run& run) {
  Ints ways;
  for (const Branch& branch : run.branches) ways.push_back(branch.second);
  std::ranges::sort(ways);
  return ways;
}

std::vector<Data> column_of(std::span<const Run> runs, size_t output) {
  std::vector<Data> column;
  for (const Run& run : runs) column.push_back(run.outputs[output]);
  return column;
}

}  // namespace

// One probe, with the further runs that only an apparent difference calls for.
class Comparison::Round {
 public:
  Round(Comparison& all, const Probe& probe, std::vector<Data> passed, Run wanted, Run got)
      : all_(all), probe_(probe), passed_(std::move(passed)) {
    wanted_.push_back(std::move(wanted));
    got_.push_back(std::move(got));
  }

  // Empty unless the output differs.
  std::string judge(Output& output) {
    const Data wanted = wanted_[0].outputs[output.ours];
    const Data got = got_[0].outputs[output.theirs];
    const bool is_automatic = !all_.options_.rtol && !all_.options_.atol;
    Tolerance tolerance = output.tolerance;
    tolerance.oddity = probe_.oddity;
    // What is left of larger numbers that cancel, by the sizes that the output has been seen to have.
    output.scale = std::max(output.scale, mean_size(wanted));
    if (is_automatic) tolerance.absolute = tolerance.relative / 50 * std::min(output.scale, 1.0);

    Gap gap = compare(wanted, got, tolerance);
    output.has_substance |= gap.has_substance;
    if (!gap.fault.empty() && output.traits.is_random && varies(output)) {
      output.report.is_random = true;
      return probe_.oddity ? "" : judge_draws(output, tolerance);
    }
    output.report.absolute_error = std::max(output.report.absolute_error, gap.absolute);
    output.report.relative_error = std::max(output.report.relative_error, gap.relative);
    if (gap.fault.empty() || !is_automatic) return gap.fault;
    gap = compare(wanted, got, tolerance, column_of(neighbours(), output.ours));
    is_unstable_ |= gap.fault.empty();
    return gap.fault;
  }

  bool is_unstable() const { return is_unstable_; }

 private:
  std::string judge_draws(const Output& output, const Tolerance& tolerance) const {
    const auto draws_of = [&](const Output& one) {
      return Draws{column_of(wanted_, one.ours), column_of(got_, one.theirs)};
    };
    const Draws draws = draws_of(output);
    std::string fault = compare_draws(draws, tolerance);
    constexpr int kMostOthers = 8;
    auto others =
        all_.outputs_ | std::views::filter([&](const Output& one) { return one.traits.is_random && &one != &output; });
    for (const Output& other : others | std::views::take(kMostOthers)) {
      if (fault.empty()) fault = compare_distances(draws, draws_of(other), other.report.name, tolerance);
    }
    return fault;
  }

  // The original with its inputs, or its weights, a few roundings away.
  std::span<const Run> neighbours() {
    if (neighbours_) return *neighbours_;
    neighbours_.emplace();
    double share = 0;
    for (const Output& output : all_.outputs_) share = std::max(share, output.tolerance.relative / 50);
    // Another branch would excuse anything.
    for (const double signed_share : {share, -share}) {
      for (const uint64_t seed : {0, 1}) {
        const auto inputs = nudged_inputs(probe_, signed_share, seed);
        if (!inputs) break;
        Run run = run_side(all_.original_, *inputs, probe_.watch_options);
        if (run.is_finished() && run.branches == wanted_[0].branches) neighbours_->push_back(std::move(run));
      }
      const auto graph = probe_.run.is_finished() ? with_nudged_weights(*all_.original_.graph, signed_share) : nullptr;
      if (!graph) continue;
      Run run = watch(*graph, probe_.inputs, probe_.watch_options);
      if (run.is_finished() && ways_taken(run) == ways_taken(probe_.run)) neighbours_->push_back(std::move(run));
    }
    return *neighbours_;
  }

  // Whether the original's output is random on this probe. While that is cheap, it is run many times to see how.
  bool varies(const Output& output) {
    constexpr Effort kCheap = 30'000'000;
    if (!std::exchange(has_drawn_, true)) {
      const bool samples = !output.report.is_random || all_.spent_on_draws_ < 4 * kCheap;
      all_.spent_on_draws_ += probe_.run.is_finished() ? std::min(probe_.run.effort, kCheap) : kCheap;
      const int runs = !samples ? 1 : probe_.run.is_finished() && probe_.run.effort < kCheap ? 48 : 3;
      WatchOptions options = probe_.watch_options;
      for (int run = 1; run < runs; ++run) {
        ++options.seed;
        Run wanted = run_side(all_.original_, probe_.inputs, options);
        Run got = run_side(all_.result_, passed_, options);
        if (!wanted.is_finished() || !got.is_finished()) continue;
        wanted_.push_back(std::move(wanted));
        got_.push_back(std::move(got));
      }
    }
    const auto is_other = [&](const Run& run) {
      return !compare(wanted_[0].outputs[output.ours], run.outputs[output.ours], output.tolerance).fault.empty();
    };
    return output.report.is_random || output.traits.is_seeded || std::ranges::any_of(wanted_, is_other);
  }

  Comparison& all_;
  const Probe& probe_;
  std::vector<Data> passed_;
  // The first run, and those with other seeds.
  std::vector<Run> wanted_;
  std::vector<Run> got_;
  bool has_drawn_ = false;
  std::optional<std::vector<Run>> neighbours_;
  bool is_unstable_ = false;
};

Comparison::Comparison(Side original, Side result, const VerifyOptions& options, Leniency leniency)
    : original_(std::move(original)),
      result_(std::move(result)),
      options_(options),
      leniency_(leniency),
      pairing_(*original_.graph, *result_.graph) {
  edits::Vocabulary known{"output"};
  for (const GraphOutput& output : original_.graph->outputs()) known.names.push_back(output.name);
  const Strings chosen = known.split_lists("--outputs", options.outputs);
  const std::vector<OutputTraits> ours = output_traits(*original_.graph);
  const std::vector<OutputTraits> theirs = output_traits(*result_.graph);
  for (size_t k = 0; k < ours.size(); ++k) {
    if (!chosen.empty() && !std::ranges::contains(chosen, known.names[k])) continue;
    if (const auto partner = pairing_.output(k)) {
      add_output(k, ours[k], theirs[*partner]);
    } else {
      conclude(Verification::Verdict::Differ,
               str("the result has no output '{}'; --outputs compares only some", known.names[k]), nullptr);
    }
  }
  if (const Value* input = pairing_.unfed()) {
    conclude(Verification::Verdict::Unchecked,
             str("the result needs an input '{}', which the original lacks", input->name), nullptr);
  }
}

void Comparison::add_output(size_t index, const OutputTraits& ours, OutputTraits theirs) {
  if (!leniency_.half_precision) {
    for (double* error : {&theirs.arithmetic_error, &theirs.storage_error})
      *error = std::min(*error, std::max(ours.storage_error, 1e-4));
  }
  const GraphOutput& output = original_.graph->outputs()[index];
  const double honest = honest_error(ours, theirs);
  loses_precision_ |= ours.storage_error > 0 && honest > honest_error(ours, ours);
  has_half_precision_ |= std::max(ours.storage_error, honest) > 1e-3;
  // Runtimes approximate their functions to about what f32 holds, whatever the type.
  const double usual = original_.session || result_.session ? std::max(honest, 1e-4) : honest;
  // In half precision, a sound model of any depth has a few elements that are far off.
  const Tolerance tolerance{.relative = options_.rtol.value_or(usual),
                            .absolute = options_.atol.value_or(0),
                            .is_by_norm = honest > 1e-3 && !options_.rtol && !options_.atol,
                            .is_by_slice = !options_.rtol && !options_.atol,
                            .allows_other_types = leniency_.other_types,
                            .allows_other_empty_shapes = ours.has_loop};
  const ElementType element = innermost(output.value()->type()).element;
  const bool is_exact = is_integer(element) || element == ElementType::Bool || element == ElementType::String;
  outputs_.push_back({.ours = index,
                      .theirs = *pairing_.output(index),
                      .traits = ours,
                      .tolerance = tolerance,
                      .report = {.name = output.name, .rtol = is_exact ? 0 : tolerance.relative}});
}

Comparison Comparison::against(Side result) const {
  Comparison other(original_, std::move(result), options_, leniency_);
  for (size_t k = 0; k < outputs_.size() && other.outputs_.size() == outputs_.size(); ++k)
    other.outputs_[k].scale = outputs_[k].scale;
  return other;
}

bool Comparison::is_vacuous() const {
  const auto may_have_elements = [](const Value* value) { return !value->shape() || product(*value->shape()) != 0; };
  const auto has_substance = [](const Output& output) { return output.has_substance || output.report.is_random; };
  const Graph& graph = *original_.graph;
  return !leniency_.no_substance && !options_.feed.gives_values() && std::ranges::none_of(outputs_, has_substance) &&
         std::ranges::any_of(graph.inputs(), may_have_elements, &GraphInput::value) &&
         std::ranges::any_of(
             outputs_, [&](const Output& output) { return may_have_elements(graph.outputs()[output.ours].value()); });
}

Comparison::Outcome Comparison::skip(std::string reason) {
  why_skipped_ = std::move(reason);
  return Outcome::Skipped;
}

// The first difference stands, and outranks what could not be checked.
Comparison::Outcome Comparison::conclude(Verification::Verdict verdict, const std::string& reason, const Probe* probe) {
  using enum Verification::Verdict;
  if (report_.verdict == Agree || (report_.verdict == Unchecked && verdict == Differ)) {
    report_.verdict = verdict;
    report_.reason = reason + (probe ? describe_inputs(*original_.graph, probe->inputs) : "");
    if (probe) failing_probe_ = *probe;
  }
  report_.failed_probes += probe ? 1 : 0;
  return verdict == Differ ? Outcome::Differ : Outcome::Unchecked;
}

Comparison::Outcome Comparison::check(const Probe& probe) {
  HeldSignals::stop_if_asked();
  if (options_.on_progress) options_.on_progress();
  // Each such run takes long, and the verdict stands.
  if (has_hung_) return Outcome::Skipped;
  auto passed = pairing_.pass_on(probe.inputs);
  if (!passed)
    return skip("the result does not take the same inputs" + describe_inputs(*original_.graph, probe.inputs));
  Run wanted = original_.session ? run_side(original_, probe.inputs, probe.watch_options) : probe.run;
  if (original_.session && wanted.end == Run::End::Endless)
    deaths_.push_back(wanted.reason + describe_inputs(*original_.graph, probe.inputs));
  if (!wanted.is_finished()) return skip("the original cannot be evaluated: " + wanted.reason);
  if (probe.is_extreme && !std::ranges::all_of(wanted.outputs, is_all_finite)) return skip("the original overflows");

  // A rewrite may make one loop of several.
  constexpr int64_t kMoreTrips = 16;
  WatchOptions watch_options = probe.watch_options;
  watch_options.trips *= kMoreTrips;
  Run got = run_side(result_, *passed, watch_options);
  if (got.end == Run::End::Unsupported)
    return conclude(Verification::Verdict::Unchecked, "the result cannot be evaluated: " + got.reason, nullptr);
  ++report_.probes;
  has_hung_ = got.end == Run::End::Endless;
  if (!got.is_finished())
    return conclude(Verification::Verdict::Differ, "the result fails where the original runs: " + got.reason, &probe);
  result_coverage_.add(got.branches, probe.shows_branches());
  if (probe.shows_branches()) result_crossings_.insert_range(got.crossings);

  Round round(*this, probe, std::move(*passed), std::move(wanted), std::move(got));
  std::string first;
  for (Output& output : outputs_) {
    const std::string fault = round.judge(output);
    if (output.report.difference.empty()) output.report.difference = fault;
    if (first.empty() && !fault.empty()) first = str("output '{}' differs: {}", output.report.name, fault);
  }
  unstable_probes_ += round.is_unstable() ? 1 : 0;
  return first.empty() ? Outcome::Agree : conclude(Verification::Verdict::Differ, first, &probe);
}

Verification Comparison::report() const {
  Verification report = report_;
  report.notes = pairing_.remarks();
  const auto probes = [](size_t count) { return str("{} probe{}", count, count == 1 ? "" : "s"); };
  for (const Output& output : outputs_) {
    if (report.probes == 0) break;
    report.outputs.push_back(output.report);
    if (!output.has_substance && report.passed() && !output.report.is_random)
      report.notes.push_back(str("output '{}' had no finite element on any probe", output.report.name));
  }
  if (unstable_probes_ > 0) {
    report.notes.push_back(
        str("on {} the error is over the tolerance, but rounding moves the original as far", probes(unstable_probes_)));
  }
  if (!deaths_.empty())
    report.notes.push_back(str("{} did not count, since on the original {}", probes(deaths_.size()), deaths_.front()));
  for (size_t k = 0; failing_probe_ && k < failing_probe_->inputs.size(); ++k)
    report.inputs.emplace_back(original_.graph->inputs()[k].value->name, failing_probe_->inputs[k]);
  return report;
}

}  // namespace regraft::probing
