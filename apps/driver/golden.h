#pragma once

#include <string>
#include <vector>

#include "regraft/apps/driver/plugins.h"

namespace regraft {

struct GoldenResult {
  enum class Status { Passed, Failed, Updated, Skipped };

  // "file:line: title"
  std::string place;
  Status status = Status::Passed;
  // Why it failed, or was skipped.
  std::string fault;
  std::string file;
  int line = 1;
  std::string title;
  double seconds = 0;
};

// The .golden files in and under the folders, in order; a file stands for itself. Throws an Error if there are none.
std::vector<std::string> find_golden_files(const std::vector<std::string>& paths);

struct GoldenOptions {
  // For every case.
  Plugins plugins;
  // Rewrite expectations that do not hold, but only with results that agree with their inputs.
  bool update = false;
  // A golden file may ask for a plugin that holds code, but never loads one. Unless one of that name is among
  // `plugins`, the case fails or, with this set, is skipped.
  bool skip_without_plugins = false;
};

// A file that cannot be read is one failure.
std::vector<GoldenResult> run_golden_file(const std::string& path, const GoldenOptions& options = {});

}  // namespace regraft
