#pragma once

#include <string_view>

namespace regraft {

struct Character {
  char32_t code = 0;
  // In bytes. Zero if the text does not start with well-formed UTF-8.
  size_t length = 0;
};

inline Character first_character(std::string_view text) {
  const auto byte = [&](size_t k) -> char32_t { return k < text.size() ? static_cast<unsigned char>(text[k]) : 0xFF; };
  if (byte(0) < 0x80) return {byte(0), 1};
  if (byte(0) < 0xC0 || byte(0) > 0xF4) return {};
  const size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : 2;
  char32_t code = byte(0) & (0x7F >> length);
  for (size_t k = 1; k < length; ++k) {
    if ((byte(k) & 0xC0) != 0x80) return {};
    code = code << 6 | (byte(k) & 0x3F);
  }
  const char32_t lowest = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < lowest || code > 0x10FFFF || is_surrogate ? Character{} : Character{code, length};
}

}  // namespace regraft
