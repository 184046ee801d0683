#pragma once

#include "regraft/apps/driver/optimize.h"

namespace regraft::cli {

// The whole command line. It reports errors itself, and returns the exit status.
int main(int argc, char** argv);

// The job that `optimize` or `convert`, the first word, would run. Throws a UsageError.
Job parse_job(Strings words);

struct VerifyArguments {
  std::string original;
  std::string result;
  VerifyOptions options;
  Strings plugins;
  bool as_json = false;
  bool quiet = false;
};
// The same for `verify`.
VerifyArguments parse_verify(Strings words);

}  // namespace regraft::cli
