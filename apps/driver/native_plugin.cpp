#include "regraft/apps/driver/native_plugin.h"

#include <cstring>
#include <filesystem>

#include <dlfcn.h>
#include <link.h>

#include "regraft/passes/plugin_call.h"
#include "regraft/stamp.h"

namespace regraft {
namespace {

// The system's loader would crash on a library that is cut short.
void check_is_whole_library(std::string_view bytes) {
  ElfW(Ehdr) header;
  require(bytes.starts_with(ELFMAG) && bytes.size() >= sizeof header, "this is not a shared library");
  std::memcpy(&header, bytes.data(), sizeof header);
  require(header.e_shoff + size_t{header.e_shnum} * header.e_shentsize <= bytes.size(), "the file is cut short");
}

// Read from the file, since loading would run the library's initializers, or fail on a symbol that has changed.
void check_stamp(std::string_view bytes) {
  constexpr std::string_view kMark = REGRAFT_STAMP_MARK;
  constexpr size_t kLongestStamp = 200;
  const size_t mark = bytes.find(kMark);
  require(mark != std::string_view::npos, "this library is not a regraft plugin: it has no REGRAFT_PLUGIN");
  std::string_view stamp = bytes.substr(mark + kMark.size(), kLongestStamp);
  stamp = stamp.substr(0, stamp.find('\0'));
  require(!stamp.empty(), "this is regraft's own library, not a plugin");
  require(stamp == REGRAFT_STAMP, "this plugin was built for {}, but this is {}; rebuild it against this version",
          stamp, REGRAFT_STAMP);
}

}  // namespace

void load_native_plugin(const MappedFile& file, Plugin& plugin) try {
  check_is_whole_library(file.bytes());
  check_stamp(file.bytes());
  // A name with no folder would be looked for among the system's libraries.
  void* library = dlopen(std::filesystem::absolute(file.path()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail("it cannot be loaded: {}", dlerror());
  const auto fill = reinterpret_cast<void (*)(Plugin&)>(dlsym(library, "regraft_fill_plugin"));
  require(fill, "it does not export the function of its REGRAFT_PLUGIN");
  call_plugin(plugin.name(), [] { return "its REGRAFT_PLUGIN"; }, [&] { fill(plugin); });
} catch (const Error& error) {
  fail("{}: {}", file.path(), error.what());
}

}  // namespace regraft
