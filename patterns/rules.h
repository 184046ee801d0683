#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/patterns/pattern.h"
#include "regraft/patterns/rewrite.h"

// The rule language. docs/rules.md describes it.
namespace regraft {

struct Replacement;

struct Rule {
  std::string name;
  // "file:line:column"
  std::string place;
  // With the rule's guards.
  std::shared_ptr<const Pattern> pattern;
  // Null for a rule that only matches.
  std::shared_ptr<const Replacement> replacement;
};

// Everything that can be checked without a model is. Every Error reads "file:line:column: message".
std::vector<Rule> parse_rules(std::string_view text, std::string file, int first_line = 1);
// Statements, or one expression such as Add(MatMul(x, w), b), and an optional `where`.
Rule parse_pattern(std::string_view text, std::string file);

// Throws an Error if the rule has no replacement. The rewrite gives a reason only where the structure matched.
Rewrite to_rewrite(const Rule& rule);

struct MatchReport {
  // One line for each: the root, the bodies around it, and what the variables stand for.
  std::vector<std::string> matches;
  // Empty if there are matches.
  std::string nearest_miss;
};

MatchReport report_matches(const Rule& rule, const Graph& graph);

}  // namespace regraft
