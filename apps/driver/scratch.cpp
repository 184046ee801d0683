#include "regraft/apps/driver/scratch.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "regraft/core/error.h"

namespace regraft {

Scratch::Scratch() {
  const char* chosen = std::getenv("TMPDIR");
  const std::filesystem::path parent = chosen && *chosen ? chosen : "/tmp";
  folder_ = parent / "regraft-XXXXXX";
  if (!mkdtemp(folder_.data()))
    fail("cannot make a temporary folder in {}: {}; TMPDIR names another place", parent.string(), std::strerror(errno));
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::path_of(const std::string& file) const { return folder_ / std::filesystem::path(file).filename(); }

}  // namespace regraft
