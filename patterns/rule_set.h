#pragma once

#include <map>
#include <string>
#include <vector>

#include "regraft/patterns/rules.h"

namespace regraft {

// All that a rule file holds.
struct RuleSet {
  struct Pass {
    // Empty for the rules that come before any `pass`.
    std::string name;
    std::string summary;
    Strings after;
    Strings before;
    std::vector<Rule> rules;
  };

  std::vector<Pass> passes;
  // Each is named after an op of another domain, matches one node of it, and replaces that with what it means.
  std::vector<Rule> ops;
  std::map<std::string, int64_t> opsets;
};

// Errors are as those of parse_rules.
RuleSet parse_rule_set(std::string_view text, std::string file, int first_line = 1);

}  // namespace regraft
