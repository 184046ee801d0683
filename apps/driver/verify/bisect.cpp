#include "regraft/apps/driver/verify/bisect.h"

#include <numeric>

#include "regraft/apps/driver/edits/naming.h"
#include "regraft/apps/driver/run.h"
#include "regraft/core/clone.h"

namespace regraft::probing {
namespace {

class Bisection {
 public:
  using enum Comparison::Outcome;

  Bisection(const Job& job, const Comparison& comparison, Bench& bench)
      : job_(job),
        comparison_(comparison),
        bench_(bench),
        is_written_(static_cast<bool>(comparison.result().session)) {}

  Culprit run(int64_t patches) {
    if (is_written_) patches = std::min(patches, job_.driver.stop_after.value_or(patches));
    if (!is_written_ && outcome_after(patches) == Agree) {
      return {.description = job_.pipeline.edits.fp16
                                 ? "no patch is at fault: the difference comes with --fp16"
                                 : "no patch is at fault: the difference comes with writing the model"};
    }
    if (patches == 0 || outcome_after(0) == Differ)
      return {.description = "no patch is at fault: a conversion with no optimization differs too"};

    // A model that is half-way may be one that cannot be written or evaluated.
    constexpr int kMostRuns = 64;
    int64_t good = 0;
    int64_t bad = patches;
    Ints untried(patches - 1);
    std::ranges::iota(untried, 1);
    for (int runs = 0; runs < kMostRuns && !untried.empty(); ++runs) {
      const int64_t middle = untried[untried.size() / 2];
      const Comparison::Outcome outcome = outcome_after(middle);
      if (outcome == Agree) good = middle;
      if (outcome == Differ) bad = middle;
      std::erase_if(untried, [&](int64_t count) { return count <= good || count >= bad || count == middle; });
    }
    if (!culprits_.contains(bad)) outcome_after(bad);
    if (!culprits_.contains(bad)) return {.description = "the fault is in what lowers the model for its format"};
    Culprit culprit = culprits_.at(bad);
    if (good + 1 < bad) culprit.description += str(", or else one from {} on, after which it cannot be run", good + 1);
    return culprit;
  }

 private:
  // Thrown through the passes.
  struct Reached {};

  Job shortened_job(int64_t count, std::optional<Culprit>& last) const {
    const auto note = [count, &last](const RewriteEvent& event) {
      if (event.patch_number != count || count == 0) return;
      const Rewrite& rule = event.rewrite;
      last = {count, rule.name, std::string(event.node),
              str("the first bad patch is number {}: rule '{}'{} at {}", count, rule.name,
                  rule.plugin.empty() ? "" : str(" (plugin {})", rule.plugin), event.node)};
    };
    return {.input = job_.input,
            .output = job_.output,
            .pipeline = job_.pipeline,
            .plugins = job_.plugins,
            .driver = {.stop_after = job_.driver.stop_after, .on_event = note, .on_progress = job_.driver.on_progress},
            .inline_functions = job_.inline_functions,
            .keep_functions = job_.keep_functions,
            .read = job_.read,
            .writes = false};
  }

  // The evaluator takes the graph as it stands, so that a patch of legalization can be told from the next too.
  Comparison::Outcome evaluate_after(int64_t count) {
    std::optional<Culprit> last;
    Job job = shortened_job(count, last);
    const Model* changing = nullptr;
    Model copy;
    const auto stop = [&] {
      copy = clone(*changing);
      throw Reached();
    };
    job.on_passes = [&](const Model& model) {
      changing = &model;
      if (count == 0) stop();
    };
    job.driver.on_event = [&, note = job.driver.on_event](const RewriteEvent& event) {
      note(event);
      if (last) stop();
    };
    try {
      run_job(job);
      return Unchecked;
    } catch (const Reached&) {
      if (last) culprits_[count] = *last;
    }
    edits::remove_barriers(*copy.graph);
    copy = ready_to_run(std::move(copy));
    return comparison_.against({copy.graph.get()}).check(*comparison_.failing_probe());
  }

  // A runtime needs a file, and so a model that has been legalized.
  Comparison::Outcome run_written_after(int64_t count) {
    std::optional<Culprit> last;
    Job job = shortened_job(count, last);
    const Scratch folder;
    job.output = folder.path_of(job_.output);
    job.writes = true;
    job.driver.stop_after = count;
    if (run_job(job).passes.was_stopped && last) culprits_[count] = *last;
    const Model model = ready_to_run(read_model(job.output));
    return comparison_.against(bench_.side_for(model, job.output, true, job.plugins))
        .check(*comparison_.failing_probe());
  }

  Comparison::Outcome outcome_after(int64_t count) {
    try {
      return is_written_ ? run_written_after(count) : evaluate_after(count);
    } catch (const Error&) {
      return Unchecked;
    }
  }

  const Job& job_;
  const Comparison& comparison_;
  Bench& bench_;
  bool is_written_;
  std::map<int64_t, Culprit> culprits_;
};

}  // namespace

Culprit find_culprit(const Job& job, int64_t patches, const Comparison& comparison, Bench& bench) {
  return Bisection(job, comparison, bench).run(patches);
}

}  // namespace regraft::probing
