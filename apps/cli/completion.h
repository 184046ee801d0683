#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace regraft::cli {

std::vector<std::string> known_shells();

// The script that makes the shell complete the commands, flags and values that `app` defines.
std::string completion_script(const CLI::App& app, const std::string& shell);

}  // namespace regraft::cli
