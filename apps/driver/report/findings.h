#pragma once

#include <string>
#include <vector>

#include "regraft/apps/driver/optimize.h"
#include "regraft/apps/driver/report/loops.h"
#include "regraft/apps/driver/stats/stats.h"

namespace regraft::report {

struct RuleWork {
  std::string rule;
  std::string pass;
  int64_t attempts = 0;
  int64_t patches = 0;
  double seconds = 0;
};

// What a report says beyond a JobReport.
struct Findings {
  std::string input;
  std::string output;
  Stats before;
  Stats after;
  // Each rule that was tried, in the order of the passes.
  std::vector<RuleWork> rules;
  LoopReport loops;
  // These leave out the time that the report itself takes.
  double reading_seconds = 0;
  double optimizing_seconds = 0;
  double writing_seconds = 0;
};

// It needs no other file, and holds no script.
std::string html_page(const Findings& findings, const JobReport& job);

}  // namespace regraft::report
