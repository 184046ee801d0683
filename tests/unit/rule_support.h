#pragma once

#include <string>

#include "regraft/patterns/diff.h"
#include "regraft/patterns/driver.h"
#include "regraft/patterns/rules.h"
#include "support.h"

namespace regraft {

inline MatchReport matches_in(std::string_view pattern, std::string_view graph) {
  const Model model = parse_model(graph);
  return report_matches(parse_pattern(pattern, "p"), *model.graph);
}

inline size_t count_in(std::string_view pattern, std::string_view graph) {
  return matches_in(pattern, graph).matches.size();
}

inline std::string miss_in(std::string_view pattern, std::string_view graph) {
  return matches_in(pattern, graph).nearest_miss;
}

inline std::vector<Rewrite> rewrites_of(std::string_view text) {
  std::vector<Rewrite> rewrites;
  for (const Rule& rule : parse_rules(text, "r")) rewrites.push_back(to_rewrite(rule));
  return rewrites;
}

inline void expect_same(const Model& model, std::string_view expected) {
  EXPECT_THAT(differences(model, parse_model(expected)), testing::IsEmpty()) << print_model(model);
}

}  // namespace regraft
