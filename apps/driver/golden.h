#pragma once

#include <string>
#include <vector>

#include "regraft/apps/driver/plugins.h"

namespace regraft {

struct GoldenResult {
  enum class Status { Passed, Failed, Updated };

  // "file:line: title"
  std::string place;
  Status status = Status::Passed;
  std::string fault;
};

// The .golden files in and under the folders, in order; a file stands for itself. Throws an Error if there are none.
std::vector<std::string> find_golden_files(const std::vector<std::string>& paths);

struct GoldenOptions {
  // For every case.
  Plugins plugins;
  // Rewrite expectations that do not hold, but only with results that agree with their inputs.
  bool update = false;
};

// A file that cannot be read is one failure.
std::vector<GoldenResult> run_golden_file(const std::string& path, const GoldenOptions& options = {});

}  // namespace regraft
