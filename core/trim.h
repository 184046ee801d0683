#pragma once

#include <algorithm>
#include <string_view>

namespace regraft {

// Without spaces and tabs at either end.
inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

}  // namespace regraft
