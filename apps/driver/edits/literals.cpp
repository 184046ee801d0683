#include "regraft/apps/driver/edits/literals.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/facts.h"
#include "regraft/core/text/filled.h"
#include "regraft/core/text/spell.h"
#include "regraft/core/trim.h"
#include "regraft/io/tensors/files.h"

namespace regraft::edits {
namespace {

template <class T>
std::optional<T> number_in(std::string_view text) {
  T number{};
  const char* end = std::to_address(text.end());
  const auto parsed = std::from_chars(std::to_address(text.begin()), end, number);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(number) : std::nullopt;
}

// Nested lists, taken apart.
class Literal {
 public:
  explicit Literal(std::string_view text) : rest_(text) {
    read_item(0);
    require(rest_.empty(), "cannot read it from '{}' on", rest_);
  }

  Ints shape;
  Strings words;

 private:
  bool take(char mark) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void read_item(size_t depth) {
    constexpr size_t kMaxRank = 32;
    require(depth <= kMaxRank, "its lists are nested too deeply");
    if (take('[')) return read_list(depth);
    require(depth == shape.size(), "its lists differ in depth");
    const bool is_quoted = take('"');
    const std::string_view word = rest_.substr(0, rest_.find_first_of(is_quoted ? "\"" : ",[]"));
    rest_.remove_prefix(word.size());
    require(!is_quoted || take('"'), "a quote is not closed");
    words.emplace_back(is_quoted ? word : trimmed(word));
  }

  void read_list(size_t depth) {
    const bool is_first = depth == shape.size();
    require(!is_first || words.empty(), "its lists differ in depth");
    if (is_first) shape.push_back(0);
    int64_t length = 0;
    for (; !take(']'); ++length) {
      require(length == 0 || take(','), "a list is not closed");
      read_item(depth + 1);
    }
    require(is_first || length == shape[depth], "its lists differ in length");
    shape[depth] = length;
  }

  std::string_view rest_;
};

Tensor from_integers(ElementType type, const Ints& shape, const Ints& values) {
  for (const int64_t value : values)
    require(range_of(type).contains(value), "{} does not hold {}", name_of(type), value);
  return Tensor::from_ints(type, shape, values);
}

// Floats may be rounded, but no other change is made in silence.
Tensor from_reals(ElementType type, const Ints& shape, const std::vector<double>& values) {
  for (const double value : values) {
    const bool is_held = is_float(type)
                             ? !std::isfinite(value) || std::isfinite(decode_float(type, encode_float(type, value)))
                             : value == std::trunc(value) && std::abs(value) < 0x1p63;
    require(is_held, "{} does not hold {}", name_of(type), value);
  }
  if (is_float(type)) return Tensor::from_doubles(type, shape, values);
  return from_integers(type, shape, Ints(values.begin(), values.end()));
}

bool is_whole(ElementType type) { return is_integer(type) || type == ElementType::Bool; }

Tensor converted(const Tensor& tensor, ElementType type) {
  if (tensor.type() == type) return tensor;
  const auto is_real = [](ElementType one) { return is_whole(one) || is_float(one); };
  require(is_real(tensor.type()) && is_real(type), "it holds {}, and the input takes {}", name_of(tensor.type()),
          name_of(type));
  if (is_whole(tensor.type()) && tensor.type() != ElementType::U64 && is_whole(type))
    return from_integers(type, tensor.shape(), tensor.to_ints());
  return from_reals(type, tensor.shape(), tensor.to_doubles());
}

Tensor from_words(ElementType type, const Ints& shape, const Strings& words) {
  if (type == ElementType::String) return Tensor::from_strings(shape, words);
  Ints integers;
  std::vector<double> reals;
  for (std::string_view word : words) {
    if (word == "true" || word == "True") word = "1";
    if (word == "false" || word == "False") word = "0";
    const auto real = number_in<double>(word);
    require(real, "'{}' is not a number; give numbers, true or false, or the path of a .npy file", word);
    reals.push_back(*real);
    if (const auto integer = number_in<int64_t>(word)) integers.push_back(*integer);
  }
  const bool are_exact = is_whole(type) && integers.size() == words.size();
  return converted(are_exact ? Tensor::of(shape, integers) : Tensor::of(shape, reals), type);
}

Tensor parse_literal(const std::string& text, const Type& type) {
  const bool is_list = trimmed(text).starts_with('[');
  Tensor tensor;
  if (type.element == ElementType::String && !is_list) {
    tensor = Tensor::from_strings({}, {text});
  } else {
    const Literal literal(is_list || !text.contains(',') ? text : "[" + text + "]");
    tensor = from_words(type.element, literal.shape, literal.words);
  }
  const auto shape = type.fixed_shape();
  if (!shape) {
    require(tensor.rank() > 0 || !type.shape,
            "one element cannot fill {}; fix its shape with --input-shape, or give a list", spell(type));
    return tensor;
  }
  if (tensor.rank() == 0) return filled(tensor, *shape);
  return tensor.rank() == 1 && tensor.count() == element_count(*shape) ? tensor.reshaped(*shape) : tensor;
}

}  // namespace

Dim parse_size(std::string_view text, Name name) {
  text = trimmed(text);
  if (text == "?" || text == "-1") return Dim::unknown();
  const auto size_in = [&](std::string_view digits) {
    const auto size = number_in<int64_t>(digits);
    require(size && kSizeRange.contains(*size),
            "'{}' is not a size; write a whole number, a name, ? for any size, or a range such as 1..8", text);
    return *size;
  };
  if (!text.empty() && !std::string_view("0123456789+-.[(").contains(text[0])) return Dim::named(text);
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) return size_in(text);
  const std::string_view least = text.substr(0, dots);
  const std::string_view most = text.substr(dots + 2);
  const Interval range{least.empty() ? 0 : size_in(least), most.empty() ? kSizeRange.max : size_in(most)};
  require(range.min <= range.max, "the range {} is empty", text);
  return range.min == range.max ? Dim(range.min) : Dim(Symbol{.name = name, .range = range});
}

Shape parse_sizes(std::string_view text, std::string_view input) {
  text = trimmed(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  Shape shape;
  for (const auto size : std::views::split(text, ',')) {
    shape.push_back(parse_size(std::string_view(size), str("{}_dim{}", input, shape.size())));
  }
  return shape;
}

Tensor fitted(const Tensor& tensor, const Type& type) {
  Tensor result = is_known(type.element) ? converted(tensor, type.element) : tensor;
  const Type given = Type::tensor(result.type(), to_shape(result.shape()));
  require(!contradict(given, type), "it is {}, and the input is {}", spell(given), spell(type));
  return result;
}

Data value_in_file(const std::string& path, const std::string& name, const Type& type) {
  const std::vector<NamedData> values = read_tensors(path, type);
  const auto found = values.size() == 1 ? values.begin() : std::ranges::find(values, name, &NamedData::name);
  require(found != values.end(), "{}: none of its {} arrays is named '{}'", path, values.size(), name);
  return found->data;
}

Tensor parse_value(const std::string& text, const std::string& name, const Type& type) {
  require(type.is_tensor() && is_known(type.element), "only a tensor can be given so, and the input is {}",
          spell(type));
  return fitted(is_tensor_file(text) ? std::get<Tensor>(value_in_file(text, name, type)) : parse_literal(text, type),
                type);
}

}  // namespace regraft::edits
