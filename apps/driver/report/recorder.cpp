#include "regraft/apps/driver/report/recorder.h"

#include <filesystem>

#include "regraft/io/model_files.h"

namespace regraft::report {
namespace {

const std::string& checked_path(const Job& job) {
  keep_off_model(job.report, job.input);
  if (job.writes) keep_off_model(job.report, job.output);
  return job.report;
}

// A page gets passed around, and need not tell where its author keeps things.
std::string file_name(const std::string& path) { return std::filesystem::path(path).filename(); }

}  // namespace

Recorder::Recorder(const Job& job, const Registry& registry)
    : file_(checked_path(job)), findings_{.input = file_name(job.input), .output = file_name(job.output)} {
  for (const Pass* pass : registry.ordered()) {
    for (const Rewrite& rewrite : pass->rewrites(job.pipeline.options)) work_of(rewrite.name).pass = pass->name;
  }
  lap();
}

RuleWork& Recorder::work_of(const std::string& rule) {
  const auto [entry, is_new] = rule_indices_.try_emplace(rule, findings_.rules.size());
  return is_new ? findings_.rules.emplace_back(rule, rule) : findings_.rules[entry->second];
}

double Recorder::lap() {
  const auto start = std::exchange(lap_start_, std::chrono::steady_clock::now());
  return std::chrono::duration<double>(lap_start_ - start).count();
}

DriverOptions Recorder::watch(const Model& model, DriverOptions options) {
  findings_.reading_seconds = lap();
  findings_.before = count_stats(model);
  // The page has no use for them, and they would stay through the whole job.
  findings_.before.nodes = std::vector<NodeStats>();
  loops_.emplace(*model.graph);
  options.on_attempt = [this, other = options.on_attempt](const RewriteAttempt& attempt) {
    note(attempt);
    if (other) other(attempt);
  };
  lap();
  return options;
}

void Recorder::note(const RewriteAttempt& attempt) {
  RuleWork& work = work_of(attempt.rewrite.name);
  ++work.attempts;
  work.seconds += attempt.seconds;
  if (!attempt.change) return;
  ++work.patches;
  loops_->note(attempt);
}

void Recorder::stop_watching() {
  findings_.optimizing_seconds = lap();
  findings_.loops = std::move(*loops_).finish();
  lap();
}

void Recorder::write(const JobReport& report) {
  findings_.writing_seconds = lap();
  findings_.after = count_stats(report.result);
  std::erase_if(findings_.rules, [](const RuleWork& work) { return work.attempts == 0; });
  file_.write(html_page(findings_, report));
  file_.commit();
}

}  // namespace regraft::report
