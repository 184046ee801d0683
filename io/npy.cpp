#include "regraft/io/npy.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "regraft/core/deferred.h"
#include "regraft/core/error.h"
#include "regraft/core/mapped_file.h"

namespace regraft {
namespace {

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
  constexpr std::string_view kMagic = "\x93NUMPY";
  require(!bytes.starts_with("PK"), "this is an .npz archive; save the one array with numpy.save");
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

void append_utf8(std::string& text, int64_t code) {
  const int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(tail == 0 ? code : (0xFF80 >> tail) | code >> 6 * tail);
  for (int k = tail - 1; k >= 0; --k) text += static_cast<char>(0x80 | (code >> 6 * k & 0x3F));
}

// Each row of characters is one string, padded with zeros.
Tensor strings_from(const Tensor& characters, Ints shape) {
  const Ints codes = characters.to_ints();
  const int64_t width = characters.shape().back();
  std::vector<std::string> strings(element_count(shape));
  for (int64_t k = 0; k < std::ssize(codes); ++k) {
    if (characters.type() == ElementType::U8) {
      strings[k / width] += static_cast<char>(codes[k]);
    } else {
      append_utf8(strings[k / width], codes[k]);
    }
  }
  for (std::string& text : strings) text.erase(text.find_last_not_of('\0') + 1);
  return Tensor::from_strings(std::move(shape), std::move(strings));
}

Tensor read_array(const std::shared_ptr<const MappedFile>& file) {
  const Header header = parse_header(file->bytes());
  const bool is_text = header.kind == 'U' || header.kind == 'S';
  require(header.width > 0, "its elements have no width");
  const ElementType type = !is_text ? element_type_of(header) : header.kind == 'U' ? ElementType::U32 : ElementType::U8;
  Ints shape = header.shape;
  if (header.is_column_major) std::ranges::reverse(shape);
  Ints stored = shape;
  if (is_text) stored.push_back(header.width);
  require(byte_size_of(type, stored) <= file->size() - header.data_offset, "its data is cut short");

  Tensor tensor = Tensor::mapped(type, stored, {file, header.data_offset});
  if (header.is_big_endian) tensor = with_bytes_swapped(tensor, bit_width(type) / (header.kind == 'c' ? 16 : 8));
  if (is_text) tensor = strings_from(tensor, shape);
  if (!header.is_column_major) return tensor;
  Ints reversal = identity_permutation(shape.size());
  std::ranges::reverse(reversal);
  return transposed(tensor, reversal);
}

}  // namespace

Tensor read_npy(const std::string& path) {
  const auto file = MappedFile::open(path);
  try {
    return read_array(file);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace regraft
