#include "hand_over.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <vector>

#include <unistd.h>

#include "regraft/core/error.h"

namespace regraft::cli {
namespace {

namespace fs = std::filesystem;

fs::path program_folder() { return fs::canonical("/proc/self/exe").parent_path(); }

// The folder that holds the package: in a build folder, in an installed prefix, or where pip puts it on Debian or with
// --target. Empty if there is none.
fs::path package_folder() {
  const fs::path prefix = program_folder().parent_path();
  for (const fs::path& folder : {prefix / "python", prefix / REGRAFT_PYTHON_INSTALL_DIR,
                                 prefix / "lib/python" REGRAFT_PYTHON_VERSION "/dist-packages", prefix}) {
    if (fs::exists(folder / "regraft/__main__.py")) return folder;
  }
  return {};
}

std::string interpreter() {
  const char* chosen = std::getenv("REGRAFT_PYTHON");
  if (chosen && *chosen) return chosen;
  // The name is absolute, except in a wheel, where it is that of the virtual environment's own interpreter.
  const fs::path built_for = program_folder() / REGRAFT_PYTHON_EXECUTABLE;
  return access(built_for.c_str(), X_OK) == 0 ? built_for.string() : "python" REGRAFT_PYTHON_VERSION;
}

}  // namespace

void hand_over_to_python(const std::string& need, std::span<char* const> arguments) {
  std::string folder = package_folder();
  require(!folder.empty(),
          "{} needs regraft's Python package, which is not installed with this program; "
          "install it with pip and run `python -m regraft`",
          need);
  // As -m would, but with the package in place of the current folder, whose files nobody has named.
  std::string script =
      "import sys\n"
      "sys.path[:] = [sys.argv.pop(1), *filter(None, sys.path)]\n"
      "if '%d.%d' % sys.version_info[:2] != '" REGRAFT_PYTHON_VERSION
      "':\n"
      "  sys.exit('regraft: its package was built for Python " REGRAFT_PYTHON_VERSION
      ", which %s is not' % sys.executable)\n"
      "from regraft.__main__ import main\n"
      "main()";
  std::string python = interpreter();
  std::string flag = "-c";
  std::vector<char*> words{python.data(), flag.data(), script.data(), folder.data()};
  words.append_range(arguments);
  words.push_back(nullptr);
  execvp(words[0], words.data());
  fail("{} needs Python {}, but {} cannot be run: {}; set REGRAFT_PYTHON to an interpreter", need,
       REGRAFT_PYTHON_VERSION, python, std::strerror(errno));
}

}  // namespace regraft::cli
