#include "regraft/patterns/rules/stated_type.h"

#include "regraft/core/text/literals.h"
#include "regraft/patterns/rules/parser.h"

namespace regraft::rules {
namespace {

Expression parse_size(Context& context) {
  Lexer& lexer = context.lexer;
  if (lexer.accept("?")) return {.sort = Sort::Int};
  Expression size = parse_expression(context);
  const Sort wanted = lexer.accept("...") ? Sort::Ints : Sort::Int;
  if (!fits(size.sort, wanted) || size.sort == Sort::Value) {
    lexer.fail_at(size.location, str("expected {}, but {} is {}{}", name_of(wanted), size.text, name_of(size.sort),
                                     size.sort == Sort::Ints ? str("; write {}...", size.text) : ""));
  }
  size.sort = wanted;
  return size;
}

// After `type` or `dtype`.
Expression parse_argument(Context& context, Sort sort) {
  context.lexer.expect("(");
  Expression argument = parse_expression(context);
  if (!fits(argument.sort, sort) || (sort == Sort::Value && !argument.var)) {
    context.lexer.fail_at(argument.location, str("expected a matched value, found {}", argument.text));
  }
  context.lexer.expect(")");
  return argument;
}

std::optional<Shape> shape_of(const std::vector<Expression>& sizes, const Match& match) {
  Shape shape;
  for (const Expression& size : sizes) {
    const Datum datum = converted(evaluate(size, match), size.sort);
    if (size.sort == Sort::Int) {
      shape.push_back(std::holds_alternative<Dim>(datum) ? std::get<Dim>(datum) : Dim::unknown());
    } else if (const auto* list = std::get_if<Shape>(&datum)) {
      shape.append_range(*list);
    } else {
      return std::nullopt;
    }
  }
  for (const Dim& size : shape) require(size.range().max >= 0, "a stated size is {}", size.to_string());
  return shape;
}

}  // namespace

StatedType parse_stated_type(Context& context) {
  Lexer& lexer = context.lexer;
  if (lexer.accept("type")) return {.like = parse_argument(context, Sort::Value).var};
  StatedType stated{Type::tensor(ElementType::Unknown)};
  if (lexer.accept("dtype")) {
    stated.element = parse_argument(context, Sort::ElementType);
  } else if (const auto element = element_type_named(lexer.peek().text)) {
    stated.literal.element = *element;
    lexer.take();
  } else if (starts_type(lexer)) {
    const Location start = lexer.peek().location;
    const Type type = parse_type(lexer);
    if (!type.identical(type.without_shape())) lexer.fail_at(start, "only a tensor's shape can be stated; write [*]");
    return {type};
  } else {
    lexer.expected("a type, such as f32[n, 4], dtype(x)[n, 4] or type(x)");
  }
  stated.sizes.emplace();
  if (!lexer.accept("[")) return stated;
  if (lexer.accept("*")) {
    lexer.expect("]");
    stated.sizes.reset();
  } else {
    lexer.each_item("]", [&] { stated.sizes->push_back(parse_size(context)); });
  }
  return stated;
}

Type evaluate(const StatedType& stated, const Match& match) {
  if (stated.like) return match.value(stated.like) ? match.value(stated.like)->type() : Type();
  Type type = stated.literal;
  if (stated.element) {
    const Datum element = converted(evaluate(*stated.element, match), Sort::ElementType);
    const auto* number = std::get_if<Dim>(&element);
    if (number && number->constant()) type.element = static_cast<ElementType>(*number->constant());
    if (!is_known(type.element)) type.element = ElementType::Unknown;
  }
  if (stated.sizes) type.shape = shape_of(*stated.sizes, match);
  return type;
}

}  // namespace regraft::rules
