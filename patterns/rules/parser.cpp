#include "regraft/patterns/rules/parser.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "regraft/core/op.h"
#include "regraft/core/text/literals.h"

namespace regraft::rules {
namespace {

void check_count(const Lexer& lexer, Location location, Name op, std::string_view noun, Interval given, size_t least,
                 size_t most) {
  if (std::cmp_greater_equal(given.max, least) && std::cmp_less_equal(given.min, most)) return;
  const bool has_too_few = std::cmp_less(given.max, least);
  const size_t limit = has_too_few ? least : most;
  const std::string_view bound = least == most ? "" : has_too_few ? "at least " : "at most ";
  lexer.fail_at(location, str("expected {}{} {}{} for {}, found {}", bound, limit, noun, limit == 1 ? "" : "s", op,
                              has_too_few ? given.max : given.min));
}

}  // namespace

const Bound& Context::look_up(const Token& name) const {
  if (const auto found = names.find(name.text); found != names.end()) return found->second;
  if (new_names.contains(name.text)) {
    lexer.fail_at(name.location, str("'{}' is a new value, and an expression sees only matched ones", name.text));
  }
  const auto known = std::ranges::to<Strings>(std::views::keys(names));
  lexer.fail_at(name.location, str("'{}' is not bound by the pattern{}", name.text, suggestion(name.text, known)));
}

void Context::fail_defined_twice(const Token& name, Location earlier) const {
  lexer.fail_at(name.location,
                str("'{}' is defined twice\n{}: note: it first appears here", name.text, lexer.place(earlier)));
}

bool starts_keyword(Lexer& lexer, std::string_view word) {
  if (!lexer.peek().is(word)) return false;
  const Token& next = lexer.peek(1);
  return !next.is("=") && !next.is(",") && !next.is(":");
}

bool ends_part(Lexer& lexer) {
  // These are good names for variables too, so they count only before a name or a string.
  if (const Token& word = lexer.peek(); word.is("pass") || word.is("op") || word.is("opset") || word.is("means")) {
    const bool may_break = word.is("means");
    const Token& next = lexer.peek(1);
    const bool is_name = next.kind == Token::Kind::Word && !next.is("and") && !next.is("or") && !next.is("replace");
    return (may_break || !next.starts_line) && (is_name || next.kind == Token::Kind::String);
  }
  return lexer.at_end() || std::ranges::any_of(std::array{"rule", "match", "where", "replace"},
                                               [&](std::string_view word) { return starts_keyword(lexer, word); });
}

std::optional<Role> accept_role(Lexer& lexer, std::initializer_list<Role> roles) {
  for (const Role role : roles) {
    if (starts_keyword(lexer, name_of(role)) && lexer.accept(name_of(role))) return role;
  }
  return std::nullopt;
}

bool accept_double_star(Lexer& lexer) {
  if (!lexer.accept("*")) return false;
  lexer.expect("*");
  return true;
}

std::optional<Token> accept_port_option(Lexer& lexer, Role role) {
  const bool takes_vector = role == Role::Iteration || role == Role::Condition;
  if ((!has_axis(role) && !takes_vector) || !lexer.accept(",")) return std::nullopt;
  if (takes_vector ? !lexer.peek().is("vector") : !lexer.peek().is("axis") && !lexer.peek().is("reverse")) {
    lexer.expected(takes_vector ? "'vector'" : "'axis' or 'reverse'");
  }
  if (lexer.peek().is("axis") && !lexer.peek(1).is("=")) lexer.fail_at(lexer.peek().location, "expected axis=...");
  return lexer.take();
}

bool starts_number(Lexer& lexer) {
  const Token& token = lexer.peek(lexer.peek().is("-"));
  return token.kind == Token::Kind::Number || token.is("inf") || token.is("nan");
}

Datum parse_number(Lexer& lexer) {
  if (lexer.peek(lexer.peek().is("-")).text.find_first_of(".eEn") == std::string::npos)
    return Dim(parse_integer(lexer));
  const double sign = lexer.accept("-") ? -1 : 1;
  const Token token = lexer.take();
  double number = 0;
  if (std::from_chars(token.text.data(), token.text.data() + token.text.size(), number).ec != std::errc()) {
    lexer.fail_at(token.location, str("expected a number that fits in f64, found {}", token.text));
  }
  return sign * number;
}

Name parse_op(Lexer& lexer) {
  const Token op = lexer.expect(Token::Kind::Word, "an op");
  if (!op.text.contains("::") && !is_known_op(op.text)) {
    lexer.fail_at(op.location, str("unknown op '{}'{}", op.text, suggestion(op.text, schema_names())));
  }
  return op.text;
}

const Schema::AttributeSchema* check_attribute(const Lexer& lexer, std::span<const Name> ops, const Token& name) {
  Strings known;
  for (const Name op : ops) {
    if (op == "Loop" || op == "If") continue;
    const Schema* schema = find_schema(op);
    if (!schema) return nullptr;
    for (const Schema::AttributeSchema& attribute : schema->attributes) {
      if (attribute.name == name.text) return &attribute;
      known.push_back(attribute.name.text());
    }
  }
  if (ops.empty()) return nullptr;
  std::string hint = suggestion(name.text, known);
  if (hint.empty() && !known.empty()) hint = str("; it has {}", join(known));
  lexer.fail_at(name.location, str("{} has no attribute '{}'{}", join(ops, " or "), name.text, hint));
}

void check_counts(const Lexer& lexer, Location location, Name op, Interval operands, Interval outputs) {
  if (op == "Loop" || op == "If") return check_count(lexer, location, op, "operand", operands, op == "If", 1);
  const Schema* schema = find_schema(op);
  if (!schema) return;
  check_count(lexer, location, op, "operand", operands, schema->min_operands, schema->max_operands);
  check_count(lexer, location, op, "output", outputs, schema->min_outputs, schema->max_outputs);
}

}  // namespace regraft::rules
