#pragma once

#include <string>
#include <vector>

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

// With `update`, expectations that do not hold are rewritten, but only by results that agree with their inputs.
// A file that cannot be read is one failure.
std::vector<GoldenResult> run_golden_file(const std::string& path, bool update);

}  // namespace regraft
