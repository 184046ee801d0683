#include "regraft/core/text/literals.h"

#include <algorithm>
#include <charconv>
#include <functional>

#include "regraft/core/text/filled.h"

namespace regraft {
namespace {

using Kind = Token::Kind;

template <class T>
std::optional<T> number_in(std::string_view text, auto... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

bool is_number(const Token& token) { return token.kind == Kind::Number || token.is("inf") || token.is("nan"); }

template <class T>
T parse_number(Lexer& lexer, std::string_view what) {
  const Location start = lexer.peek().location;
  std::string text = lexer.accept("-") ? "-" : "";
  if (!is_number(lexer.peek())) lexer.expected(what);
  text += lexer.take().text;
  const auto value = number_in<T>(text);
  if (!value) lexer.fail_at(start, str("expected {}, found {}", what, text));
  return *value;
}

std::optional<ElementType> element_type_of(const Token& token) {
  if (token.is_quoted) return std::nullopt;
  if (token.text.starts_with("type")) {
    if (const auto number = number_in<int32_t>(std::string_view(token.text).substr(4))) return ElementType{*number};
  }
  return element_type_named(token.text);
}

ElementType parse_element_type(Lexer& lexer) {
  const auto type = element_type_of(lexer.peek());
  if (!type) lexer.expected("a type such as f32[batch,8], i64 or seq<f32[*]>");
  lexer.take();
  return *type;
}

Dim parse_dim(Lexer& lexer) {
  const auto ends_dim = [](const Token& token) { return token.is(",") || token.is("]"); };
  if (ends_dim(lexer.peek(1))) {
    if (lexer.peek().kind == Kind::Number) return parse_integer(lexer);
    if (lexer.peek().kind == Kind::Word) return Dim::named(lexer.take().text);
  }
  if (lexer.peek().is("-") && lexer.peek(1).kind == Kind::Number && ends_dim(lexer.peek(2))) {
    const Location start = lexer.peek().location;
    if (parse_integer(lexer) == -1) return Dim::unknown();
    lexer.fail_at(start, "a dimension cannot be negative; write ? for an unknown one");
  }
  if (ends_dim(lexer.peek())) lexer.expected("a dimension");
  bool wants_operand = true;
  for (int depth = 0; depth > 0 || !ends_dim(lexer.peek());) {
    const Token& token = lexer.peek();
    const bool is_operand = token.kind == Kind::Word || token.kind == Kind::Number;
    const bool is_operator = token.kind == Kind::Mark && std::string_view("?+-*(),").contains(token.text);
    if (token.starts_line || (is_operand ? !wants_operand : !is_operator) || (token.is(")") && depth == 0)) {
      lexer.expected("',' or ']'");
    }
    // An unnamed symbol reads ?12.0 or ?12.e0.
    wants_operand = !is_operand;
    depth += token.is("(") - token.is(")");
    lexer.take();
  }
  return Dim::unknown();
}

std::vector<std::byte> parse_hex(Lexer& lexer) {
  const Token token = lexer.expect(Kind::String, "hexadecimal bytes in quotes");
  std::vector<std::byte> bytes;
  for (size_t k = 0; k < token.text.size(); k += 2) {
    const auto byte = number_in<uint8_t>(std::string_view(token.text).substr(k, 2), 16);
    if (!byte || k + 1 == token.text.size()) lexer.fail_at(token.location, "expected pairs of hexadecimal digits");
    bytes.push_back(std::byte{*byte});
  }
  return bytes;
}

int64_t parse_integer_element(Lexer& lexer, ElementType type) {
  if (type == ElementType::U64) return static_cast<int64_t>(parse_number<uint64_t>(lexer, "a u64"));
  if (type == ElementType::Bool && (lexer.peek().is("true") || lexer.peek().is("false")))
    return lexer.take().is("true");
  const Location start = lexer.peek().location;
  const int64_t value = parse_integer(lexer);
  if (!range_of(type).contains(value)) lexer.fail_at(start, str("{} does not fit in {}", value, name_of(type)));
  return value;
}

template <class ParseElement>
auto parse_elements(Lexer& lexer, int64_t count, ParseElement parse_element) {
  const Location start = lexer.peek().location;
  std::vector<decltype(parse_element())> elements;
  lexer.each_item("}", [&] { elements.push_back(parse_element()); });
  if (std::ssize(elements) != count && elements.size() != 1)
    lexer.fail_at(start, str("expected {} elements, found {}", count, elements.size()));
  return elements;
}

Tensor parse_contents(Lexer& lexer, ElementType type, const Ints& shape) {
  const Location start = lexer.peek().location;
  const auto located = [&](auto make) {
    try {
      return make();
    } catch (const Error& error) {
      lexer.fail_at(start, error.what());
    }
  };
  const int64_t count = located([&] { return element_count(shape); });
  if (lexer.peek().is("...")) lexer.fail_at(start, "this dump leaves the elements out; make it with --constants");
  if (lexer.accept("bits")) {
    const std::vector<std::byte> bytes = parse_hex(lexer);
    lexer.expect("}");
    return located([&] { return Tensor::from_bytes(type, shape, bytes); });
  }
  // A single element stands for all.
  const auto parse = [&](auto make, auto parse_element) {
    auto elements = parse_elements(lexer, count, parse_element);
    return located([&] {
      return std::ssize(elements) == count ? make(shape, std::move(elements))
                                           : filled(make(Ints(), std::move(elements)), shape);
    });
  };
  if (type == ElementType::String)
    return parse(Tensor::from_strings, [&] { return lexer.expect(Kind::String, "a string").text; });
  if (is_float(type)) {
    return parse(std::bind_front(Tensor::from_doubles, type), [&]() -> double {
      if (type == ElementType::F64) return parse_number<double>(lexer, "a number that fits in f64");
      return parse_number<float>(lexer, "a number that fits in f32");
    });
  }
  if (!is_integer(type) && type != ElementType::Bool) lexer.expected("'bits'");
  return parse(std::bind_front(Tensor::from_ints, type), [&] { return parse_integer_element(lexer, type); });
}

bool is_float_next(Lexer& lexer) {
  return lexer.peek(lexer.peek().is("-")).text.find_first_of(".eEn") != std::string::npos;
}

Attribute parse_list(Lexer& lexer) {
  lexer.expect("[");
  if (lexer.peek().kind == Kind::String) {
    Strings strings;
    lexer.each_item("]", [&] { strings.push_back(lexer.expect(Kind::String, "a string").text); });
    return strings;
  }
  Ints ints;
  Floats floats;
  lexer.each_item("]", [&] {
    if (is_float_next(lexer)) return floats.push_back(parse_number<float>(lexer, "a number"));
    ints.push_back(parse_integer(lexer));
    floats.push_back(static_cast<float>(ints.back()));
  });
  return ints.size() == floats.size() ? Attribute(ints) : Attribute(floats);
}

}  // namespace

int64_t parse_integer(Lexer& lexer) { return parse_number<int64_t>(lexer, "an integer"); }

bool starts_type(Lexer& lexer) {
  const auto is_next = [&](std::string_view word) { return lexer.peek().is(word); };
  return element_type_of(lexer.peek()) || is_next("any") ||
         (std::ranges::any_of(std::array{"seq", "optional", "map", "sparse"}, is_next) && lexer.peek(1).is("<"));
}

Type parse_type(Lexer& lexer) {
  const Lexer::Nesting nesting(lexer);
  if (lexer.accept("any")) return {};
  if (starts_type(lexer) && lexer.peek(1).is("<")) {
    const Token container = lexer.take();
    lexer.take();
    const ElementType key = container.is("map") ? parse_element_type(lexer) : ElementType::Unknown;
    if (container.is("map")) lexer.expect(",");
    Type item = parse_type(lexer);
    lexer.expect(">");
    if (container.is("sparse")) return {Type::Kind::SparseTensor, item.element, item.shape};
    if (container.is("map")) return Type::map(key, std::move(item));
    return container.is("seq") ? Type::sequence(std::move(item)) : Type::optional(std::move(item));
  }
  Type type = Type::tensor(parse_element_type(lexer), Shape());
  if (!lexer.accept("[")) return type;
  if (lexer.accept("*")) {
    lexer.expect("]");
    return type.without_shape();
  }
  lexer.each_item("]", [&] { type.shape->push_back(parse_dim(lexer)); });
  return type;
}

bool starts_tensor(Lexer& lexer) {
  return lexer.peek().kind == Kind::Word && element_type_of(lexer.peek()) &&
         (lexer.peek(1).is("[") || lexer.peek(1).is("{"));
}

Tensor parse_tensor(Lexer& lexer) {
  const Location start = lexer.peek().location;
  const Type type = parse_type(lexer);
  const auto shape = type.fixed_shape();
  if (!type.is_tensor() || !is_known(type.element) || !shape) {
    lexer.fail_at(start, "a constant needs a tensor type with a fixed shape");
  }
  lexer.expect("{");
  return parse_contents(lexer, type.element, *shape);
}

bool starts_attribute(Lexer& lexer) {
  const Token& token = lexer.peek();
  if (token.is("floats") || token.is("strings")) return lexer.peek(1).is("[");
  if (token.is("type") || token.is("encoded")) return lexer.peek(1).kind != Kind::Mark;
  return is_number(lexer.peek(token.is("-"))) || token.is("[") || token.kind == Kind::String ||
         (token.kind == Kind::Word && element_type_of(token));
}

Attribute parse_attribute(Lexer& lexer) {
  if (!starts_attribute(lexer)) lexer.expected("an attribute's value, such as 1, 0.5, \"text\" or [0, 1]");
  if (lexer.peek().kind == Kind::String) return lexer.take().text;
  if (lexer.peek().is("[")) return parse_list(lexer);
  if (lexer.accept("type")) return parse_type(lexer);
  if (lexer.accept("encoded")) return Encoded{lexer.expect(Kind::String, "a string").text};
  if (lexer.peek().is("floats") || lexer.peek().is("strings")) {
    const bool is_floats = lexer.take().is("floats");
    lexer.expect("[");
    lexer.expect("]");
    return is_floats ? Attribute(Floats()) : Attribute(Strings());
  }
  if (starts_tensor(lexer)) return parse_tensor(lexer);
  if (starts_type(lexer)) return static_cast<int64_t>(parse_element_type(lexer));
  if (is_float_next(lexer)) return parse_number<float>(lexer, "a number that fits in f32");
  return parse_integer(lexer);
}

PortSpec parse_port_options(Lexer& lexer, Role role) {
  PortSpec spec{role};
  const bool takes_vector = role == Role::Iteration || role == Role::Condition;
  while ((has_axis(role) || takes_vector) && lexer.accept(",")) {
    if (takes_vector) {
      lexer.expect("vector");
      spec.as_vector = true;
    } else if (lexer.accept("reverse")) {
      spec.reverse = true;
    } else {
      if (!lexer.accept("axis")) lexer.expected("'axis' or 'reverse'");
      lexer.expect("=");
      spec.axis = parse_integer(lexer);
    }
  }
  return spec;
}

}  // namespace regraft
