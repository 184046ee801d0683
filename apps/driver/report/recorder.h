#pragma once

#include <chrono>
#include <optional>
#include <unordered_map>

#include "regraft/apps/driver/report/findings.h"
#include "regraft/io/output_file.h"

namespace regraft::report {

// Watches a job, and writes the page that Job::report names.
class Recorder {
 public:
  // Throws if the page cannot be written there, so make it before the model is read.
  Recorder(const Job& job, const Registry& registry);

  // Call these just before and after the passes, which must run with the options that the first gives.
  DriverOptions watch(const Model& model, DriverOptions options);
  void stop_watching();

  void write(const JobReport& report);

 private:
  RuleWork& work_of(const std::string& rule);
  // Since the last call.
  double lap();
  void note(const RewriteAttempt& attempt);

  OutputFile file_;
  Findings findings_;
  std::unordered_map<std::string, size_t> rule_indices_;
  std::optional<LoopTracker> loops_;
  std::chrono::steady_clock::time_point lap_start_;
};

}  // namespace regraft::report
