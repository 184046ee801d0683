#include "regraft/patterns/rules.h"

#include "regraft/patterns/bindings.h"
#include "regraft/patterns/matcher.h"
#include "regraft/patterns/plan.h"
#include "regraft/patterns/rule_applier.h"
#include "regraft/patterns/rules/parser.h"
#include "regraft/patterns/rules/rule_parser.h"
#include "regraft/patterns/search_limit.h"

namespace regraft {
namespace {

void parse_guards(rules::Context& context) {
  Lexer& lexer = context.lexer;
  do {
    rules::Expression condition = rules::parse_expression(context);
    if (condition.sort != rules::Sort::Bool) {
      lexer.fail_at(condition.location,
                    str("expected a condition, but {} is {}", condition.text, name_of(condition.sort)));
    }
    context.pattern.where(rules::to_guard(std::move(condition)));
  } while (lexer.accept(",") || lexer.accept("where"));
  if (!rules::ends_part(lexer)) lexer.expected("',' or an operator");
}

// Tries a rule's matches at one root until one can be replaced.
class RuleApplier {
 public:
  RuleApplier(Rule rule, Replace replace)
      : rule_(std::move(rule)), replace_(std::move(replace)), matcher_(*rule_.pattern, Matcher::Explain::Guards) {}

  const std::vector<Name>& roots() const { return matcher_.root_ops(); }

  Outcome operator()(Node& node, Patch& patch) {
    constexpr int kMostLongSearches = 10;
    if (long_searches_ == kMostLongSearches) return declined("its searches have been given up too often");
    try {
      return replace_some_match(node, patch);
    } catch (const SearchTooLong&) {
      ++long_searches_;
      throw;
    }
  }

 private:
  Outcome replace_some_match(Node& node, Patch& patch) {
    const std::optional<Match> first = matcher_.match(node);
    std::optional<Miss> miss = matcher_.take_miss();
    if (!first) return miss ? declined(std::move(miss->reason)) : declined();
    Outcome outcome = attempt(*first, patch);
    if (outcome.is_applied()) return outcome;

    // The graph must not change during a search, so the others are collected first.
    std::vector<Match> all;
    matcher_.search(node, [&](const Match& match) {
      all.push_back(match);
      return false;
    });
    matcher_.take_miss();
    for (size_t k = 1; k < all.size(); ++k) {
      if (attempt(all[k], patch).is_applied()) return applied();
    }
    return outcome;
  }

  Outcome attempt(const Match& match, Patch& patch) const {
    Outcome outcome = replace_(match, patch);
    if (!outcome.is_applied()) patch.roll_back();
    return outcome;
  }

  Rule rule_;
  Replace replace_;
  Matcher matcher_;
  int long_searches_ = 0;
};

std::string describe_match(const Pattern& pattern, const Match& match) {
  Strings bindings;
  for (int k = 0; k < std::ssize(pattern.variables()); ++k) {
    if (!pattern[{k}].name.empty()) bindings.push_back(str("{}={}", pattern[{k}].name, show(match[{k}])));
  }
  return str("{}{}{}", locate(*match.root), bindings.empty() ? "" : ": ", join(bindings));
}

}  // namespace

void rules::parse_parts(Lexer& lexer, Rule& rule, std::string_view replace_word) {
  const Location start = lexer.peek().location;
  const auto pattern = std::make_shared<Pattern>();
  rules::Context context{lexer, *pattern};
  rules::parse_match(context);
  try {
    plan_of(*pattern);
  } catch (const Error& error) {
    lexer.fail_at(start, error.what());
  }
  if (lexer.accept("where")) parse_guards(context);
  if (!replace_word.empty() && lexer.accept(replace_word)) {
    rule.replacement = std::make_shared<Replacement>(rules::parse_replacement(context));
  }
  rule.pattern = pattern;
}

Rule parse_pattern(std::string_view text, std::string file) {
  Lexer lexer(text, std::move(file));
  Rule rule{"pattern", lexer.place(lexer.peek().location)};
  if (rules::starts_keyword(lexer, "match")) lexer.take();
  rules::parse_parts(lexer, rule);
  if (!lexer.at_end()) lexer.expected("the end of the pattern");
  return rule;
}

Rewrite to_rewrite(const Rule& rule) {
  require(rule.replacement, "{}: the rule '{}' has no 'replace', so it can only be matched", rule.place, rule.name);
  return to_rewrite_with(rule, [replacement = rule.replacement](const Match& match, Patch& patch) {
    return rules::apply(*replacement, match, patch);
  });
}

Rewrite to_rewrite_with(const Rule& rule, Replace replace) {
  const auto original = std::make_shared<const RuleApplier>(rule, std::move(replace));
  // A rewrite is copied far more often than it is used, so a copy gets an applier of its own only then.
  const auto apply = [original, own = std::optional<RuleApplier>()](Node& node, Patch& patch) mutable {
    return (own ? *own : own.emplace(*original))(node, patch);
  };
  return {rule.name, original->roots(), apply};
}

MatchReport report_matches(const Rule& rule, const Graph& graph) {
  const Matches matches = find_matches(*rule.pattern, graph);
  MatchReport report;
  for (const Match& match : matches.found) report.matches.push_back(describe_match(*rule.pattern, match));
  if (const auto& miss = matches.nearest_miss) {
    const std::string context = miss->node == miss->root ? "" : str("at {}, ", locate(*miss->root));
    report.nearest_miss =
        str("{}{}: {}", context, context.empty() ? locate(*miss->node) : describe(*miss->node), miss->reason);
  } else if (report.matches.empty()) {
    const std::vector<Name> ops = plan_of(*rule.pattern).root_ops;
    report.nearest_miss = str("the model has no {}", ops.empty() ? "nodes" : join(ops, " or "));
  }
  return report;
}

}  // namespace regraft
