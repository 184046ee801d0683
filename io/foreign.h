#pragma once

#include <optional>
#include <string>
#include <string_view>

// Telling what a file is, when it is not what it should be.
namespace regraft {

// What a download has left in the place of a file that begins with these bytes, and the remedy.
std::optional<std::string_view> failed_download(std::string_view bytes);

// For a file that could not be read as a model. Throws an Error that says what it is, if its bytes or its name tell.
void refuse_foreign(std::string_view bytes, const std::string& path);
[[noreturn]] void refuse_folder(const std::string& path);

}  // namespace regraft
