#pragma once

#include <gtest/gtest.h>

#include "regraft/apps/driver/golden.h"

namespace regraft {

// Runs the golden tests in a file or folder, with these plugins:
//
//   TEST(Mine, Golden) { EXPECT_TRUE(regraft::golden_tests_pass("tests", {"mine.so"})); }
inline testing::AssertionResult golden_tests_pass(const std::string& path, const Strings& plugin_files = {},
                                                  Plugins plugins = {}) {
  const GoldenOptions options{load_plugins(plugin_files, std::move(plugins))};
  std::string faults;
  for (const std::string& file : find_golden_files({path})) {
    for (const GoldenResult& result : run_golden_file(file, options)) {
      if (result.status != GoldenResult::Status::Passed) faults += str("\n{}\n{}", result.place, result.fault);
    }
  }
  return faults.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << faults;
}

}  // namespace regraft
