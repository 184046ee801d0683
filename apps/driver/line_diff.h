#pragma once

#include <string>
#include <string_view>

namespace regraft {

// The lines of both texts in order, marked "- " if only in the first and "+ " if only in the second. Lines far from any
// such are left out.
std::string line_diff(std::string_view first, std::string_view second);

}  // namespace regraft
