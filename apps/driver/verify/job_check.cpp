#include "regraft/apps/driver/verify/job_check.h"

#include <ranges>

#include "regraft/apps/driver/edits/editor.h"
#include "regraft/apps/driver/run.h"
#include "regraft/apps/driver/verify/bisect.h"

namespace regraft::probing {
namespace {

// Those that change what the model is asked to compute.
Edits interface_edits(Edits edits) {
  edits.kept.clear();
  edits.fp16 = false;
  edits.strip_metadata = false;
  return edits;
}

Model edited_original(const Job& job, const Edits& edits) {
  edits::Editor editor(edits);
  Model model = editor.read(job.input, job.read, {.inline_functions = job.inline_functions});
  return ready_to_run(editor.after_passes(editor.before_passes(std::move(model), Format::Text)));
}

}  // namespace

JobCheck::JobCheck(const Job& job) : job_(job), bench_(*job.verify, format_of(job.input), format_of(job.output)) {}

Verification JobCheck::run(const Plugins& plugins, const PassReport& passes,
                           const std::function<void(const std::string&)>& write) {
  const Edits edits = interface_edits(job_.pipeline.edits);
  const Model original = edited_original(job_, edits);
  Side first = bench_.side_for(original, job_.input, !job_.read && edits.empty(), plugins);
  const Assuming assuming(*original.graph, job_.pipeline.assumptions);

  auto folder = std::make_unique<Scratch>();
  const std::string path = folder->path_of(job_.output);
  write(path);
  const Model result = ready_to_run(read_model(path));
  Side second = bench_.side_for(result, path, true, plugins);
  // The evaluator holds the files open, so they can go now, and Ctrl-C need not wait.
  if (!bench_.has_runtime()) folder.reset();

  const bool keeps_types = (format_of(job_.input) == Format::OpenVino) == (format_of(job_.output) == Format::OpenVino);
  Comparison comparison(std::move(first), std::move(second), *job_.verify,
                        {.other_types = !keeps_types, .half_precision = job_.pipeline.edits.fp16});
  Verification verification = run_probes(comparison, *job_.verify);
  if (verification.passed()) return verification;

  std::string message = str("{}: {}{}", job_.input, verification.reason, job_.writes ? "; nothing is written" : "");
  if (comparison.failing_probe()) {
    if (job_.on_phase) job_.on_phase("bisecting");
    Job loaded = job_;
    loaded.plugins = plugins;
    const int64_t patches =
        std::ranges::fold_left(std::views::values(passes.patches_by_rewrite), 0, std::plus<int64_t>());
    verification.culprit = find_culprit(loaded, patches, comparison, bench_);
    message += "\n" + verification.culprit->description;
  }
  throw VerificationFailed(message, std::move(verification));
}

}  // namespace regraft::probing
