#include "regraft/io/pictures/legible.h"

#include <algorithm>

#include "regraft/core/format.h"
#include "regraft/core/text/utf8.h"

namespace regraft::pictures {
namespace {

bool is_invisible(char32_t code) {
  const auto is_in = [&](char32_t low, char32_t high) { return low <= code && code <= high; };
  // XML refuses the last of these.
  return code < ' ' || is_in(0x7F, 0x9F) || is_in(0x2028, 0x202E) || is_in(0x2066, 0x2069) || is_in(0xFFFE, 0xFFFF);
}

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

// From U+3000 on, most characters are wide.
size_t columns_at(char byte) {
  return continues_character(byte) ? 0 : static_cast<unsigned char>(byte) >= 0xE3 ? 2 : 1;
}

}  // namespace

std::string legible(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    const std::string_view bytes = text.substr(0, std::max<size_t>(length, 1));
    if (length > 0 && !is_invisible(code)) {
      result += bytes;
    } else if (code == '\n' || code == '\t') {
      result += code == '\n' ? "\\n" : "\\t";
    } else {
      for (const unsigned char byte : bytes) result += str("\\x{:02x}", byte);
    }
    text.remove_prefix(bytes.size());
  }
  return result;
}

size_t columns_of(std::string_view text) {
  size_t columns = 0;
  for (const char byte : text) columns += columns_at(byte);
  return columns;
}

std::string clipped(std::string_view text, size_t columns) {
  std::string whole = legible(text);
  if (columns_of(whole) <= columns) return whole;
  // Long names are paths, which differ toward the end.
  size_t head = 0;
  size_t used = 1;
  while (used < columns / 6 || continues_character(whole[head])) used += columns_at(whole[head++]);
  size_t tail = whole.size();
  while (used < columns || continues_character(whole[tail])) used += columns_at(whole[--tail]);
  return whole.substr(0, head) + "…" + whole.substr(tail);
}

std::string markup(std::string_view text) {
  std::string result;
  for (const char c : legible(text)) {
    if (std::string_view("<>&\"'").contains(c)) {
      result += str("&#{};", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result;
}

}  // namespace regraft::pictures
