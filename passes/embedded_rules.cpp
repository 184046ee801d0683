#include "regraft/passes/embedded_rules.h"

#include <algorithm>
#include <stdexcept>

#include "regraft/patterns/rules.h"

namespace regraft {

std::vector<Rewrite> embedded_rules(std::string_view path, std::vector<Rewrite> more) {
  const auto file = std::ranges::find(embedded_rule_files(), path, &RuleFile::path);
  if (file == embedded_rule_files().end()) throw std::logic_error(str("{} was not built in", path));
  std::vector<Rewrite> rewrites;
  for (const Rule& rule : parse_rules(file->text, std::string(path))) rewrites.push_back(to_rewrite(rule));
  rewrites.append_range(std::move(more));
  return rewrites;
}

}  // namespace regraft
