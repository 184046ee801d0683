#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "regraft/patterns/rewrite.h"

namespace regraft {

struct RuleFile {
  // Relative to the passes folder.
  std::string_view path;
  std::string_view text;
};

// The build generates this from the .rules files.
std::span<const RuleFile> embedded_rule_files();

// The rules of one of those files, followed by `more`.
std::vector<Rewrite> embedded_rules(std::string_view path, std::vector<Rewrite> more = {});

}  // namespace regraft
