#include "regraft/apps/driver/verify/check.h"

#include "regraft/apps/driver/optimize.h"
#include "regraft/apps/driver/verify/causes.h"
#include "regraft/apps/driver/verify/probes.h"
#include "regraft/apps/driver/verify/thresholds.h"
#include "regraft/core/clone.h"
#include "regraft/io/tensors/files.h"

namespace regraft::probing {
namespace {

Strings unreached_in(const Graph& graph, const Branches& reached) {
  Strings lines;
  std::optional<InputSpace> space;
  size_t traced = 0;
  for (const Branch& branch : open_branches(graph)) {
    if (reached.contains(branch)) continue;
    if (!space) space.emplace(graph, Feed());
    // A loop may count to a constant in a way that the facts do not follow. Tracing takes a pass over the graph.
    constexpr size_t kMostTraced = 256;
    if (++traced > kMostTraced || !causes_of_branching(*branch.first, *space).is_fixed)
      lines.push_back(describe_branch(branch));
  }
  return lines;
}

// A default stays as it is where the result has no such input, or the user has given the inputs that matter.
Feed feed_for(const Comparison& comparison, const VerifyOptions& options) {
  const Graph& graph = *comparison.original().graph;
  Feed feed = read_feed(graph, options.feed);
  // OpenVINO takes an ONNX default for a constant.
  const bool keeps_all = options.feed.gives_values() || options.runtime == "openvino";
  for (size_t k = 0; k < graph.inputs().size(); ++k) {
    const auto& [input, default_value] = graph.inputs()[k];
    if (default_value && (keeps_all || !comparison.pairing().input(k)))
      feed.given.try_emplace(input->name, *default_value);
  }
  return feed;
}

// The result may have branches and thresholds that the original lacks. Its inputs are chosen in their turn, and passed
// back.
void probe_result_branches(Comparison& comparison, const Feed& feed, const VerifyOptions& options,
                           bool includes_extremes) {
  const Graph& original = *comparison.original().graph;
  const Graph& result = *comparison.result().graph;
  const Pairing backwards(result, original);
  const Branches& crossed = comparison.result_crossings();
  const auto is_new = [&](const Branch& crossing) { return !crossed.contains(crossing); };
  const bool seeks_crossings = includes_extremes && std::ranges::any_of(open_crossings(result), is_new);
  if (backwards.unfed() || (!seeks_crossings && unreached_in(result, comparison.result_coverage().shown).empty()))
    return;
  Feed given{.seed = feed.seed};
  ProbeOptions probing{.limits = std::vector<Type>(result.inputs().size()),
                       .includes_extremes = seeks_crossings,
                       .only_for_branches = true};
  for (size_t k = 0; k < result.inputs().size(); ++k) {
    const auto& [input, default_value] = result.inputs()[k];
    const Value* partner = backwards.input(k) ? original.inputs()[*backwards.input(k)].value : nullptr;
    if (partner) probing.limits[k] = partner->type();
    if (partner && feed.given.contains(partner->name)) {
      if (!partner->type().without_shape().identical(input->type().without_shape())) return;
      given.given[input->name] = feed.given.at(partner->name);
    } else if (default_value) {
      given.given[input->name] = *default_value;
    }
  }
  for_each_probe(result, given, probing, [&](const Probe& theirs) {
    if (options.on_progress) options.on_progress();
    auto inputs = backwards.pass_on(theirs.inputs);
    const bool adds = comparison.result_coverage().would_grow(theirs.run.branches, theirs.shows_branches()) ||
                      (theirs.is_extreme && std::ranges::any_of(theirs.run.crossings, is_new));
    if (!inputs || !adds) return true;
    Probe ours{.inputs = std::move(*inputs),
               .is_exact = std::vector<bool>(original.inputs().size()),
               .oddity = theirs.oddity,
               .is_extreme = theirs.is_extreme};
    ours.run = watch(original, ours.inputs, ours.watch_options = theirs.watch_options);
    return comparison.check(ours) != Comparison::Outcome::Skipped;
  });
}

void save_inputs(const Graph& graph, const std::string& path, Verification& verification) {
  std::vector<NamedData> values;
  for (size_t k = 0; k < verification.inputs.size(); ++k) {
    const bool is_optional = graph.inputs()[k].value->type().kind == Type::Kind::Optional;
    values.push_back({verification.inputs[k].first, verification.inputs[k].second, is_optional});
  }
  try {
    write_tensors(path, values, "input");
    verification.notes.push_back(str("the inputs of the first difference are in {}", path));
  } catch (const Error& error) {
    verification.notes.push_back(str("the inputs cannot be saved: {}", error.what()));
  }
}

}  // namespace

Bench::Bench(const VerifyOptions& options, Format original, Format result) : name_(options.runtime) {
  if (options.probes == 0) throw UsageError("--probes takes 1 or more");
  if (name_ == "onnxruntime" && !runs(original) && !runs(result))
    throw UsageError("onnxruntime cannot run OpenVINO IR; use --runtime openvino");
  runtime_ = open_runtime(name_);
}

bool Bench::runs(Format format) const { return !name_.empty() && (name_ == "openvino" || format != Format::OpenVino); }

Side Bench::side_for(const Model& model, const std::string& path, bool has_file, const Plugins& plugins) {
  const Format format = format_of(path);
  if (!runs(format)) return {model.graph.get()};
  if (has_file && (format == Format::Onnx || format == Format::OpenVino)) return {model.graph.get(), runtime_(path)};
  const Scratch& folder = *folders_.emplace_back(std::make_unique<Scratch>());
  const Job conversion{.input = path,
                       .output = folder.path_of(format == Format::OpenVino ? "model.xml" : "model.onnx"),
                       .pipeline = {.stages = {}},
                       .plugins = plugins,
                       .read = [&](const ReadOptions&) { return clone(model); }};
  run_job(conversion);
  return {model.graph.get(), runtime_(conversion.output)};
}

Verification run_probes(Comparison& comparison, const VerifyOptions& options) {
  using enum Verification::Verdict;
  const Graph& original = *comparison.original().graph;
  const Graph& result = *comparison.result().graph;
  if (!options.save_inputs.empty()) check_tensor_path(options.save_inputs, original.inputs().size());
  const Feed feed = feed_for(comparison, options);
  const bool is_real = comparison.original().session || comparison.result().session;
  // A tolerance that is only absolute is meant for everyday sizes.
  const bool is_absolute = options.rtol == 0 && options.atol > 0;
  // Runtimes make no promise about NaN, and a coarser type overflows sooner.
  ProbeOptions probing{.most_probes = options.probes,
                       .includes_oddities = !is_real && !comparison.loses_precision(),
                       .includes_extremes = !comparison.has_half_precision() && !is_absolute};
  for (size_t k = 0; k < original.inputs().size(); ++k) {
    const auto partner = comparison.pairing().input(k);
    probing.limits.push_back(partner ? result.inputs()[*partner].value->type() : Type());
  }

  Exploration exploration;
  if (comparison.report().passed()) {
    exploration = for_each_probe(original, feed, probing, [&](const Probe& probe) {
      return comparison.check(probe) != Comparison::Outcome::Skipped;
    });
  }
  const bool sees_result = !comparison.result().session;
  if (sees_result && !options.probes && exploration.failure.empty() && comparison.report().passed())
    probe_result_branches(comparison, feed, options, probing.includes_extremes && !exploration.was_cut_short);

  Verification verification = comparison.report();
  verification.runtime = options.runtime.empty() ? "regraft" : options.runtime;
  if (verification.passed() && !comparison.original().session && !exploration.unsupported.empty()) {
    verification.verdict = Unchecked;
    verification.reason = "the original cannot be evaluated: " + exploration.unsupported;
  } else if (verification.passed() && verification.probes == 0) {
    verification.verdict = Unchecked;
    verification.reason = comparison.why_skipped().empty() ? "the original cannot be evaluated: " + exploration.failure
                                                           : comparison.why_skipped();
  } else if (verification.passed() && comparison.is_vacuous()) {
    verification.verdict = Unchecked;
    verification.reason =
        "on made-up inputs the original's outputs are empty, or have no finite element; give real inputs";
  }
  if (verification.probes == 0) return verification;

  if (exploration.unsupported.empty()) {
    verification.unreached = unreached_in(original, exploration.reached);
  } else if (is_real && !open_branches(original).empty()) {
    verification.notes.push_back("which branches were reached is unknown, since the evaluator stops at " +
                                 exploration.unsupported);
  }
  if (sees_result && verification.passed())
    verification.unreached_in_result = unreached_in(result, comparison.result_coverage().reached);
  if (is_real && (sees_result || !comparison.original().session))
    verification.notes.push_back(str("{} cannot run IR, so regraft's evaluator ran that model", options.runtime));
  if (exploration.was_cut_short && !options.probes)
    verification.notes.emplace_back("more probes were left out for their cost; --probes N runs up to N");
  if (!options.save_inputs.empty() && comparison.failing_probe())
    save_inputs(original, options.save_inputs, verification);
  return verification;
}

}  // namespace regraft::probing
