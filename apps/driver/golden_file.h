#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/io/formats.h"
#include "regraft/passes/pipeline.h"

// The layout of a .golden file. docs/golden-tests.md describes it.
namespace regraft {

struct GoldenSettings {
  Pipeline pipeline;
  std::optional<Format> target;
  // A model to take in place of a graph in the case.
  std::string input_file;
  bool evaluate = true;
};

// A piece of the file's text, and the line that it starts on.
struct Excerpt {
  std::string_view text;
  int line = 1;
};

struct GoldenCase {
  std::string title;
  int line = 1;
  GoldenSettings settings;
  Excerpt input;
  // From its `--- expect` line to the end of its graph. Empty, just after the input, if there is none yet.
  std::string_view expectation;
  std::optional<Excerpt> expected_graph;
  std::string expected_file;
  bool expects_no_change = false;
  // Part of the reason that some rewrite must give for declining.
  std::string expected_reason;
};

// The cases point into `text`. Errors give the file and the line.
std::vector<GoldenCase> parse_golden_file(std::string_view text, const std::string& path);

}  // namespace regraft
