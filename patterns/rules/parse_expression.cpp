#include <algorithm>

#include "regraft/core/limits.h"
#include "regraft/core/text/literals.h"
#include "regraft/core/text/spell.h"
#include "regraft/patterns/bindings.h"
#include "regraft/patterns/rules/parser.h"

namespace regraft::rules {
namespace {

using Expressions = std::vector<Expression>;

std::string texts_of(const Expressions& expressions) {
  return join(expressions, ", ", [](const Expression& expression) { return expression.text; });
}

Expressions pair_of(Expression left, Expression right) {
  Expressions both;
  both.push_back(std::move(left));
  both.push_back(std::move(right));
  return both;
}

bool takes(const Function& function, const Expressions& arguments) {
  return std::ranges::equal(arguments, function.parameters, fits, &Expression::sort);
}

// From the loosest binding to the tightest: or, and, not, comparisons, sums, products, signs, indexing.
class ExpressionParser {
 public:
  explicit ExpressionParser(Context& context) : context_(context), lexer_(context.lexer) {}

  Expression disjunction() {
    const Lexer::Nesting nesting(lexer_);
    return chain({"or"}, &ExpressionParser::conjunction);
  }

 private:
  Expression conjunction() { return chain({"and"}, &ExpressionParser::negation); }
  Expression negation() { return lexer_.peek().is("not") ? prefixed(&ExpressionParser::negation) : comparison(); }
  Expression comparison() { return chain({"==", "!=", "<", "<=", ">", ">="}, &ExpressionParser::sum); }
  Expression sum() { return chain({"+", "-"}, &ExpressionParser::term); }
  Expression term() { return chain({"*", "/", "%"}, &ExpressionParser::factor); }
  Expression factor() {
    return lexer_.peek().is("-") && !starts_number(lexer_) ? prefixed(&ExpressionParser::factor) : indexed();
  }

  Expression chain(std::initializer_list<std::string_view> marks, Expression (ExpressionParser::*operand)()) {
    Expression left = (this->*operand)();
    while (std::ranges::any_of(marks, [&](std::string_view mark) { return lexer_.peek().is(mark); })) {
      const Token mark = lexer_.take();
      Expression right = (this->*operand)();
      const Location start = left.location;
      const std::string text = str("{} {} {}", left.text, mark.text, right.text);
      left = call(mark.is("!=") ? "==" : mark.text, mark.location, pair_of(std::move(left), std::move(right)), text);
      if (mark.is("!=")) left = call("not", mark.location, {left}, text);
      left.location = start;
    }
    return left;
  }

  Expression prefixed(Expression (ExpressionParser::*operand)()) {
    const Lexer::Nesting nesting(lexer_);
    const Token mark = lexer_.take();
    const Expression inner = (this->*operand)();
    return call(mark.text, mark.location, {inner}, str("{}{}{}", mark.text, mark.is("not") ? " " : "", inner.text));
  }

  Expression indexed() {
    Expression list = primary();
    while (lexer_.accept("[")) {
      Expression index = disjunction();
      lexer_.expect("]");
      const Location start = list.location;
      std::string text = str("{}[{}]", list.text, index.text);
      list = call("[]", start, pair_of(std::move(list), std::move(index)), std::move(text));
    }
    return list;
  }

  Expression primary() {
    const Location start = lexer_.peek().location;
    if (lexer_.accept("(")) {
      Expression inner = disjunction();
      lexer_.expect(")");
      inner.text = str("({})", inner.text);
      return inner;
    }
    if (lexer_.accept("[")) return list(start);
    if (lexer_.peek().is("true") || lexer_.peek().is("false")) {
      const Token truth = lexer_.take();
      return {Sort::Bool, truth.text, start, truth.is("true")};
    }
    if (starts_number(lexer_)) {
      const bool is_negative = lexer_.peek().is("-");
      std::string text = str("{}{}", is_negative ? "-" : "", lexer_.peek(is_negative).text);
      Datum number = parse_number(lexer_);
      return {std::holds_alternative<Dim>(number) ? Sort::Int : Sort::Float, std::move(text), start, std::move(number)};
    }
    if (starts_attribute(lexer_)) {
      const std::string word = lexer_.peek().text;
      const Attribute literal = parse_attribute(lexer_);
      if (sort_of(literal) == Sort::Int) return {Sort::ElementType, word, start, literal};
      return {sort_of(literal), show(literal), start, literal};
    }
    if (ends_part(lexer_)) lexer_.expected("an expression");
    const Token name = lexer_.expect(Token::Kind::Word, "an expression");
    if (lexer_.accept("(")) {
      Expressions arguments = items(")");
      std::string text = str("{}({})", name.text, texts_of(arguments));
      return call(name.text, start, std::move(arguments), std::move(text));
    }
    const Bound& bound = context_.look_up(name);
    return {.sort = bound.sort, .text = name.text, .location = start, .var = bound.var};
  }

  Expressions items(std::string_view closer) {
    Expressions all;
    lexer_.each_item(closer, [&] { all.push_back(disjunction()); });
    return all;
  }

  Expression list(Location start) {
    Expression list{.location = start, .is_list = true, .arguments = items("]")};
    const auto has = [&](Sort sort) { return std::ranges::contains(list.arguments, sort, &Expression::sort); };
    const Sort item_sort = has(Sort::String) ? Sort::String : has(Sort::Float) ? Sort::Float : Sort::Int;
    for (const Expression& item : list.arguments) {
      if (fits(item.sort, item_sort)) continue;
      lexer_.fail_at(item.location,
                     str("expected {}, but {} is {}", name_of(item_sort), item.text, name_of(item.sort)));
    }
    list.sort = has(Sort::String) ? Sort::Strings : has(Sort::Float) ? Sort::Floats : Sort::Ints;
    list.text = str("[{}]", texts_of(list.arguments));
    measure(list);
    if (!std::ranges::all_of(list.arguments, &Expression::is_literal)) return list;
    return {list.sort, list.text, start, evaluate(list, {})};
  }

  void measure(Expression& expression) const {
    for (const Expression& argument : expression.arguments) {
      expression.height = std::max(expression.height, argument.height + 1);
    }
    if (expression.height > kMaxTextNesting) lexer_.fail_at(expression.location, "this is nested too deeply");
  }

  Expression call(std::string_view name, Location location, Expressions arguments, std::string text) const {
    Expression call{.text = std::move(text), .location = location, .arguments = std::move(arguments)};
    const bool is_open = std::ranges::contains(call.arguments, Sort::Any, &Expression::sort);
    for (const Function& function : all_functions()) {
      if (function.name != name || !takes(function, call.arguments)) continue;
      call.sort = call.overloads.empty() || call.sort == function.result ? function.result : Sort::Any;
      call.overloads.push_back(&function);
      if (!is_open) break;
    }
    if (call.overloads.empty()) reject(name, call);
    if (name == "default") call.sort = common_sort(call.arguments[0], call.arguments[1]);
    measure(call);
    return call;
  }

  Sort common_sort(const Expression& first, const Expression& second) const {
    if (fits(second.sort, first.sort) || (first.sort == Sort::Value && fits(second.sort, Sort::Tensor)))
      return first.sort;
    lexer_.fail_at(second.location,
                   str("expected {}, but {} is {}", name_of(first.sort), second.text, name_of(second.sort)));
  }

  [[noreturn]] void reject(std::string_view name, const Expression& call) const {
    std::vector<const Function*> named;
    Strings known;
    for (const Function& function : all_functions()) {
      if (function.name == name) named.push_back(&function);
      if (is_plain_word(function.name) && !std::ranges::contains(known, function.name))
        known.emplace_back(function.name);
    }
    if (named.empty()) lexer_.fail_at(call.location, str("unknown function '{}'{}", name, suggestion(name, known)));
    const Expressions& given = call.arguments;
    const std::vector<Sort>& wanted = named[0]->parameters;
    if (is_plain_word(name) && given.size() != wanted.size()) {
      lexer_.fail_at(call.location, str("expected {} argument{} for {}, found {}", wanted.size(),
                                        wanted.size() == 1 ? "" : "s", name, given.size()));
    }
    for (size_t k = 0; named.size() == 1 && k < given.size(); ++k) {
      if (fits(given[k].sort, wanted[k])) continue;
      lexer_.fail_at(given[k].location, str("expected {} for {}, but {} is {}", name_of(wanted[k]), name, given[k].text,
                                            name_of(given[k].sort)));
    }
    const auto described = [](const Expression& argument) {
      return str("{} ({})", name_of(argument.sort), argument.text);
    };
    lexer_.fail_at(call.location, str("'{}' does not apply to {}", name, join(given, " and ", described)));
  }

  Context& context_;
  Lexer& lexer_;
};

}  // namespace

Expression parse_expression(Context& context) { return ExpressionParser(context).disjunction(); }

}  // namespace regraft::rules
