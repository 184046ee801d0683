#pragma once

#include <limits>
#include <string>
#include <string_view>

#include "regraft/core/attributes.h"

// Literals as text. literals.h reads them back.
namespace regraft {

inline constexpr int64_t kAllElements = std::numeric_limits<int64_t>::max();

std::string spell(const Type& type);
// A tensor with more than `max_elements` shows {...} for them, and does not read back.
std::string spell(const Tensor& tensor, int64_t max_elements = kAllElements);
std::string spell(const Attribute& attribute, int64_t max_elements = kAllElements);
// In double quotes, on one line.
std::string spell_string(std::string_view text);
// In backquotes, unless it is a plain word that nothing else could be taken for.
std::string spell_name(std::string_view name);

}  // namespace regraft
