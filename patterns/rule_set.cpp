#include "regraft/patterns/rule_set.h"

#include <algorithm>

#include "regraft/core/text/literals.h"
#include "regraft/patterns/rules/parser.h"
#include "regraft/patterns/rules/rule_parser.h"

namespace regraft {
namespace {

class RuleSetParser {
 public:
  explicit RuleSetParser(Lexer lexer) : lexer_(std::move(lexer)) {}

  RuleSet parse() {
    if (lexer_.peek().is("after") || lexer_.peek().is("before")) parse_order(set_.passes.emplace_back());
    while (!lexer_.at_end()) {
      if (lexer_.accept("rule")) {
        parse_rule();
      } else if (lexer_.accept("pass")) {
        parse_pass();
      } else if (lexer_.accept("op")) {
        parse_op();
      } else if (lexer_.accept("opset")) {
        parse_opset();
      } else {
        lexer_.expected("'rule', 'pass', 'op' or 'opset'");
      }
    }
    return std::move(set_);
  }

 private:
  // Words, numbers and hyphens, with no space between them.
  std::string parse_name(std::string_view what) {
    if (rules::ends_part(lexer_) && !lexer_.peek(1).is("-")) lexer_.expected(what);
    const Token first = lexer_.expect(Token::Kind::Word, what);
    std::string name = first.text;
    const auto goes_on = [&](const Token& token) {
      return !token.starts_line && !token.is_quoted &&
             token.location.column == first.location.column + std::ssize(name) &&
             (token.kind == Token::Kind::Word || token.kind == Token::Kind::Number || token.is("-"));
    };
    while (goes_on(lexer_.peek())) name += lexer_.take().text;
    return name;
  }

  void claim(std::string_view kind, const std::string& name, Location location) {
    const auto [first, is_new] = places_.try_emplace(str("the {} '{}'", kind, name), location);
    if (is_new) return;
    lexer_.fail_at(location, str("{} is defined twice\n{}: note: it is first defined here", first->first,
                                 lexer_.place(first->second)));
  }

  void parse_rule() {
    const Location start = lexer_.peek().location;
    Rule rule{parse_name("the rule's name"), lexer_.place(start)};
    claim("rule", rule.name, start);
    lexer_.expect("match");
    rules::parse_parts(lexer_, rule, "replace");
    if (set_.passes.empty()) set_.passes.emplace_back();
    set_.passes.back().rules.push_back(std::move(rule));
  }

  void parse_pass() {
    const Location start = lexer_.peek().location;
    RuleSet::Pass& pass = set_.passes.emplace_back(parse_name("the pass's name"));
    claim("pass", pass.name, start);
    if (lexer_.peek().kind == Token::Kind::String) pass.summary = lexer_.take().text;
    parse_order(pass);
  }

  void parse_order(RuleSet::Pass& pass) {
    while (lexer_.peek().is("after") || lexer_.peek().is("before")) {
      Strings& names = lexer_.take().is("after") ? pass.after : pass.before;
      do {
        names.push_back(parse_name("the name of a pass"));
      } while (lexer_.accept(","));
    }
  }

  void parse_op() {
    const Location start = lexer_.peek().location;
    Rule rule{.place = lexer_.place(start)};
    rules::parse_parts(lexer_, rule, "means");
    if (!rule.replacement) lexer_.expected("'means' and the ops that it stands for");
    const auto variables = rule.pattern->variables();
    const NodePattern& node = std::ranges::find(variables, Variable::Kind::Node, &Variable::kind)->node;
    if (std::ranges::count(variables, Variable::Kind::Node, &Variable::kind) != 1 || node.ops.size() != 1 ||
        !node.ops[0].text().contains("::")) {
      lexer_.fail_at(start, "expected one op of another domain, as in y = com.example::Op(x)");
    }
    rule.name = node.ops[0].text();
    claim("op", rule.name, start);
    if (rule.replacement->results.size() != node.outputs.size()) {
      lexer_.fail_at(start, str("'means' must give each output of {}", rule.name));
    }
    set_.ops.push_back(std::move(rule));
  }

  void parse_opset() {
    const Token domain = lexer_.expect(Token::Kind::String, "a domain in quotes, as in opset \"com.example\" 1");
    claim("opset", domain.text, domain.location);
    const Location start = lexer_.peek().location;
    const int64_t version = parse_integer(lexer_);
    if (version < 1) lexer_.fail_at(start, "expected a version from 1 on");
    set_.opsets[domain.text] = version;
  }

  Lexer lexer_;
  RuleSet set_;
  std::map<std::string, Location> places_;
};

}  // namespace

RuleSet parse_rule_set(std::string_view text, std::string file, int first_line) {
  return RuleSetParser(Lexer(text, std::move(file), first_line)).parse();
}

std::vector<Rule> parse_rules(std::string_view text, std::string file, int first_line) {
  std::vector<Rule> rules;
  for (const RuleSet::Pass& pass : parse_rule_set(text, std::move(file), first_line).passes) {
    rules.append_range(pass.rules);
  }
  return rules;
}

}  // namespace regraft
