// Rule files, and the patterns of `regraft match`.
#include "regraft/patterns/rules.h"

#include "harness.h"

void regraft::fuzz::test(std::string_view input) {
  if (succeeds([&] { parse_pattern(input, "pattern"); })) return;
  for (const Rule& rule : parse_rules(input, "fuzz.rules")) to_rewrite(rule);
}

bool regraft::fuzz::mutate(std::string& input, Random& random) { return mutate_text(input, random); }
