#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "regraft/apps/driver/optimize.h"

// What each command does, once its flags are parsed. Each returns the exit status.
namespace regraft::cli {

struct OptimizeArguments {
  std::string input;
  std::string output;
  std::string pipeline;
  std::string report;
  std::vector<std::string> passes;
  std::vector<std::string> skip;
  std::vector<std::string> plugins;
  std::vector<std::string> forbidden_ops;
  std::vector<std::string> assumptions;
  std::optional<uint64_t> fold_limit;
  std::optional<int64_t> opset;
  std::optional<int64_t> stop_after;
  Edits edits;
  bool verifies = false;
  VerifyOptions verify;
  bool inline_functions = false;
  bool keep_functions = false;
  bool trace = false;
  bool quiet = false;
};
int optimize(const OptimizeArguments& arguments);
int convert(const OptimizeArguments& arguments);
Job job_of(const OptimizeArguments& arguments, bool optimizes);

struct DiffArguments {
  std::string first;
  std::string second;
  bool ignore_constant_placement = false;
};
int diff(const DiffArguments& arguments);

struct MatchArguments {
  std::string input;
  std::string pattern;
  std::vector<std::string> plugins;
};
int match(const MatchArguments& arguments);

int list_passes(const std::vector<std::string>& plugins);

int list_ops(bool as_markdown);

struct TestArguments {
  std::vector<std::string> paths;
  std::vector<std::string> plugins;
  std::string junit;
  bool update = false;
};
int test(const TestArguments& arguments);

}  // namespace regraft::cli
