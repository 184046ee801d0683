#pragma once

#include <span>
#include <string>

namespace regraft::cli {

// Runs the same arguments in `python -m regraft`, in place of this process. Throws an Error that says what is missing.
// `need` is what calls for Python.
[[noreturn]] void hand_over_to_python(const std::string& need, std::span<char* const> arguments);

}  // namespace regraft::cli
