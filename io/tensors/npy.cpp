#include "regraft/io/tensors/npy.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <ranges>

#include "regraft/core/deferred.h"
#include "regraft/core/error.h"
#include "regraft/core/mapped_file.h"

namespace regraft {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Header {
  // As in NumPy: 'f', 'i', 'U' and so on.
  char kind = 0;
  // Bytes, or characters for 'U'.
  int64_t width = 0;
  bool is_big_endian = false;
  bool is_column_major = false;
  Ints shape;
  size_t data_offset = 0;
};

int64_t parse_count(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ')));
  int64_t count = -1;
  std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), count);
  require(count >= 0, "its header is malformed at '{}'", text);
  return count;
}

// The text from an entry's value on. The header is a Python dictionary with three entries.
std::string_view entry(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  require(colon != std::string_view::npos, "its header has no '{}'", key);
  return dictionary.substr(std::min(dictionary.size(), dictionary.find_first_not_of(' ', colon + 1)));
}

Header parse_header(std::string_view bytes) {
  require(!bytes.starts_with("PK"), "this is an archive, whose name must end in .npz");
  require(bytes.starts_with(kMagic) && bytes.size() >= 12, "this is not a .npy file");
  const int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  require(version >= 1 && version <= 3, "it is .npy version {}, and regraft reads 1 to 3", version);
  const int length_bytes = version == 1 ? 2 : 4;
  bytes.remove_prefix(kMagic.size() + 2);
  const size_t length = load_bits(std::as_bytes(std::span(bytes)).data(), 8 * length_bytes, 0);
  require(length_bytes + length <= bytes.size(), "its header is cut short");
  const std::string_view dictionary = bytes.substr(length_bytes, length);

  const std::string_view type = entry(dictionary, "descr");
  require(type.size() > 3 && type[0] != '[', "it holds records, not numbers");
  require(type[2] != 'O', "it holds Python objects, not numbers");
  Header header{.kind = type[2],
                .width = parse_count(type.substr(3)),
                .is_big_endian = type[1] == '>',
                .is_column_major = entry(dictionary, "fortran_order").starts_with("True"),
                .data_offset = kMagic.size() + 2 + length_bytes + length};
  const std::string_view shape = entry(dictionary, "shape");
  require(shape.starts_with('(') && shape.contains(')'), "its header has no shape");
  for (const auto piece : std::views::split(shape.substr(1, shape.find(')') - 1), ',')) {
    const std::string_view size(piece);
    if (size.find_first_not_of(' ') != std::string_view::npos) header.shape.push_back(parse_count(size));
  }
  return header;
}

ElementType element_type_of(const Header& header) {
  if (header.kind == 'b' && header.width == 1) return ElementType::Bool;
  const auto type = header.width <= 16 ? element_type_named(str("{}{}", header.kind, header.width * 8)) : std::nullopt;
  require(type, "NumPy's type '{}{}' is not one of ONNX's", header.kind, header.width);
  return *type;
}

Tensor with_bytes_swapped(const Tensor& tensor, size_t word) {
  TensorBuffer buffer(tensor.type(), tensor.shape());
  tensor.read(buffer.bytes());
  for (size_t at = 0; at < buffer.bytes().size(); at += word) std::ranges::reverse(buffer.bytes().subspan(at, word));
  return std::move(buffer).finish();
}

// A path is the standard library's one means of converting between UTF-8 and UTF-32.
template <class Convert>
auto recoded(const Convert& convert) {
  try {
    return convert();
  } catch (const std::filesystem::filesystem_error&) {
    fail("a string is not valid Unicode");
  }
}

// Each row of characters is one string, padded with zeros.
Tensor strings_from(const Tensor& characters, Ints shape) {
  const Bytes bytes = characters.bytes();
  const size_t width = characters.shape().back();
  std::vector<std::string> strings(element_count(shape));
  for (size_t k = 0; k < strings.size(); ++k) {
    strings[k] = characters.type() == ElementType::U8 ? std::string(&bytes.as<char>()[k * width], width) : recoded([&] {
      return std::filesystem::path(std::u32string_view(&bytes.as<char32_t>()[k * width], width)).string();
    });
    strings[k].erase(strings[k].find_last_not_of('\0') + 1);
  }
  return Tensor::from_strings(std::move(shape), std::move(strings));
}

// With one more axis, for the characters.
Tensor characters_of(const Tensor& strings) {
  std::vector<std::u32string> rows;
  size_t width = 1;
  for (const std::string& text : strings.strings()) {
    rows.push_back(recoded([&] { return std::filesystem::path(text).u32string(); }));
    width = std::max(width, rows.back().size());
  }
  Ints shape = strings.shape();
  shape.push_back(static_cast<int64_t>(width));
  TensorBuffer characters(ElementType::U32, shape);
  for (size_t k = 0; k < rows.size(); ++k) std::ranges::copy(rows[k], &characters.as<char32_t>()[k * width]);
  return std::move(characters).finish();
}

Tensor in_numpy_type(const Tensor& tensor) {
  using enum ElementType;
  const ElementType type = tensor.type();
  if (type == String) return characters_of(tensor);
  if (is_float(type) && type != F16 && bit_width(type) < 32)
    return Tensor::from_doubles(F32, tensor.shape(), tensor.to_doubles());
  if (bit_width(type) < 8)
    return Tensor::from_ints(is_signed_integer(type) ? I8 : U8, tensor.shape(), tensor.to_ints());
  return tensor;
}

}  // namespace

Tensor parse_npy(std::string_view bytes, const std::shared_ptr<const MappedFile>& file) {
  const Header header = parse_header(bytes);
  const bool is_text = header.kind == 'U' || header.kind == 'S';
  require(header.width > 0, "its elements have no width");
  const ElementType type = !is_text ? element_type_of(header) : header.kind == 'U' ? ElementType::U32 : ElementType::U8;
  Ints shape = header.shape;
  if (header.is_column_major) std::ranges::reverse(shape);
  Ints stored = shape;
  if (is_text) stored.push_back(header.width);
  const auto data = std::as_bytes(std::span(bytes.substr(header.data_offset)));
  const size_t size = byte_size_of(type, stored);
  require(size <= data.size(), "its data is cut short");

  Tensor tensor = file ? Tensor::mapped(type, stored, {file, header.data_offset})
                       : Tensor::from_bytes(type, stored, data.first(size));
  if (header.is_big_endian) tensor = with_bytes_swapped(tensor, bit_width(type) / (header.kind == 'c' ? 16 : 8));
  if (is_text) tensor = strings_from(tensor, shape);
  if (!header.is_column_major) return tensor;
  Ints reversal = identity_permutation(shape.size());
  std::ranges::reverse(reversal);
  return transposed(tensor, reversal);
}

std::string to_npy(const Tensor& tensor) {
  const Tensor stored = in_numpy_type(tensor);
  const std::string type = tensor.type() == ElementType::String
                               ? str("U{}", stored.shape().back())
                               : str("{}{}", name_of(stored.type())[0], bit_width(stored.type()) / 8);
  std::string header = str("{{'descr': '<{}', 'fortran_order': False, 'shape': (", type);
  for (const int64_t size : tensor.shape()) header += str("{}, ", size);
  header += "), }";
  // The data starts at a multiple of 64 bytes.
  constexpr size_t kAlignment = 64;
  const size_t prefix = kMagic.size() + 4;
  header.resize((prefix + header.size()) / kAlignment * kAlignment + kAlignment - prefix - 1, ' ');
  header += '\n';
  require(header.size() <= UINT16_MAX, "it has too many axes");

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes.resize(bytes.size() + stored.byte_size());
  stored.read(std::as_writable_bytes(std::span(bytes)).last(stored.byte_size()));
  return bytes;
}

}  // namespace regraft
