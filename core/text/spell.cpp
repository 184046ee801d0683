#include "regraft/core/text/spell.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/text/lexer.h"
#include "regraft/core/text/utf8.h"

namespace regraft {
namespace {

// The length of the well-formed, printable multi-byte UTF-8 character that starts the text, or 0.
size_t character_length(std::string_view text) {
  const auto [code, length] = first_character(text);
  return code >= 0xA0 ? length : 0;
}

std::string quoted(std::string_view text, char quote) {
  std::string result(1, quote);
  for (size_t k = 0; k < text.size(); ++k) {
    const char c = text[k];
    if (c == quote || c == '\\') {
      result += {'\\', c};
    } else if (c == '\n' || c == '\t') {
      result += c == '\n' ? "\\n" : "\\t";
    } else if (c >= ' ' && c <= '~') {
      result += c;
    } else if (const size_t length = character_length(text.substr(k))) {
      result += text.substr(k, length);
      k += length - 1;
    } else {
      result += str("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return result + quote;
}

std::string spell_element_type(ElementType type) {
  return is_known(type) || type == ElementType::Unknown ? std::string(name_of(type))
                                                        : str("type{}", static_cast<int>(type));
}

// Names in an expression are the user's text, and must not be able to close the brackets.
std::string spell_dim(const Dim& dim) {
  const auto safely_named = [](const Symbol& symbol) -> std::optional<Dim> {
    if (symbol.name.empty() || is_plain_word(symbol.name.text())) return std::nullopt;
    Symbol renamed = symbol;
    renamed.name = quoted(symbol.name.text(), '`');
    return Dim(renamed);
  };
  return dim.substitute(safely_named).to_string();
}

std::string spell_float(float value) {
  std::string text = str("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string spell_bits(const Tensor& tensor) {
  const Bytes bytes = tensor.bytes();
  return str("bits \"{}\"",
             join(bytes.as<unsigned char>(), "", [](unsigned char byte) { return str("{:02x}", byte); }));
}

std::string spell_elements(const Tensor& tensor) {
  const ElementType type = tensor.type();
  if (type == ElementType::String) return join(tensor.strings(), ", ", spell_string);
  if (type == ElementType::C64 || type == ElementType::C128) return spell_bits(tensor);
  const size_t shown = tensor.count() > 4 && tensor.splat() ? 1 : tensor.count();
  if (is_float(type)) {
    const std::vector<double> values = tensor.to_doubles();
    // A NaN with a payload, or spare bits in the last byte, would not survive as a number.
    const auto canonical = [](double value) { return std::isnan(value) ? std::copysign(NAN, value) : value; };
    std::vector<double> reread(values.size());
    std::ranges::transform(values, reread.begin(), canonical);
    if (Tensor::from_doubles(type, tensor.shape(), reread) != tensor) return spell_bits(tensor);
    if (type == ElementType::F64) return join(std::span(values).first(shown));
    return join(std::span(values).first(shown), ", ",
                [](double value) { return str("{}", static_cast<float>(value)); });
  }
  const Ints values = tensor.to_ints();
  if (Tensor::from_ints(type, tensor.shape(), values) != tensor) return spell_bits(tensor);
  return join(std::span(values).first(shown), ", ", [&](int64_t value) -> std::string {
    if (type == ElementType::Bool) return value != 0 ? "true" : "false";
    return type == ElementType::U64 ? std::to_string(static_cast<uint64_t>(value)) : std::to_string(value);
  });
}

template <class List, class Spell>
std::string spell_list(const List& list, std::string_view empty, int64_t max_elements, Spell spell_item) {
  if (list.empty()) return std::string(empty);
  constexpr int64_t kAlwaysShown = 16;
  if (std::ssize(list) > std::max(max_elements, kAlwaysShown)) return str("[... {} items]", list.size());
  return str("[{}]", join(list, ", ", spell_item));
}

}  // namespace

std::string spell_string(std::string_view text) { return quoted(text, '"'); }

std::string spell_name(std::string_view name) {
  constexpr std::string_view kReserved[] = {"_",   "return", "in",   "out",     "as",
                                            "nan", "inf",    "axis", "reverse", "vector"};
  const bool is_plain = is_plain_word(name) && !std::ranges::contains(kReserved, name) && !element_type_named(name);
  return is_plain ? std::string(name) : quoted(name, '`');
}

std::string spell(const Type& type) {
  switch (type.kind) {
    case Type::Kind::Unknown: return "any";
    case Type::Kind::Sequence: return str("seq<{}>", spell(*type.item));
    case Type::Kind::Optional: return str("optional<{}>", spell(*type.item));
    case Type::Kind::Map: return str("map<{},{}>", spell_element_type(type.element), spell(*type.item));
    case Type::Kind::SparseTensor: return str("sparse<{}>", spell(Type::tensor(type.element, type.shape)));
    case Type::Kind::Tensor: break;
  }
  if (type.rank() == 0) return spell_element_type(type.element);
  return str("{}[{}]", spell_element_type(type.element), type.shape ? join(*type.shape, ",", spell_dim) : "*");
}

std::string spell(const Tensor& tensor, int64_t max_elements) {
  return str("{}{{{}}}", spell(Type::tensor(tensor.type(), to_shape(tensor.shape()))),
             tensor.count() > max_elements ? "..." : spell_elements(tensor));
}

std::string spell(const Attribute& attribute, int64_t max_elements) {
  if (const auto* number = std::get_if<int64_t>(&attribute)) return std::to_string(*number);
  if (const auto* number = std::get_if<float>(&attribute)) return spell_float(*number);
  if (const auto* text = std::get_if<std::string>(&attribute)) return spell_string(*text);
  if (const auto* tensor = std::get_if<Tensor>(&attribute)) return spell(*tensor, max_elements);
  if (const auto* type = std::get_if<Type>(&attribute)) return "type " + spell(*type);
  if (const auto* list = std::get_if<Floats>(&attribute))
    return spell_list(*list, "floats[]", max_elements, spell_float);
  if (const auto* list = std::get_if<Strings>(&attribute)) {
    return spell_list(*list, "strings[]", max_elements, spell_string);
  }
  if (const auto* list = std::get_if<Ints>(&attribute)) {
    return spell_list(*list, "[]", max_elements, [](int64_t value) { return std::to_string(value); });
  }
  return "encoded " + (max_elements == kAllElements ? spell_string(std::get<Encoded>(attribute).bytes) : "...");
}

}  // namespace regraft
