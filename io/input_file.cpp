#include "regraft/io/input_file.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include <sys/mman.h>
#include <sys/stat.h>

#include "regraft/core/error.h"
#include "regraft/io/foreign.h"

namespace regraft {
namespace {

namespace fs = std::filesystem;

// Touching a mapped page that its file no longer has raises SIGBUS. The handler puts zeros in the mapping's place, so
// that the parser runs to its end or to an error.
class ShrinkWatch {
 public:
  explicit ShrinkWatch(const MappedFile& file) : file_(file), outer_(std::exchange(innermost, this)) {
    static const struct sigaction kHandler = [] {
      struct sigaction action{};
      action.sa_sigaction = on_bus_error;
      action.sa_flags = SA_SIGINFO;
      return action;
    }();
    [[maybe_unused]] static const int installed = sigaction(SIGBUS, &kHandler, &earlier_handler);
  }
  ShrinkWatch(const ShrinkWatch&) = delete;
  ShrinkWatch& operator=(const ShrinkWatch&) = delete;
  ~ShrinkWatch() { innermost = outer_; }

  void check() const {
    struct stat status{};
    const bool is_shorter = fstat(file_.descriptor(), &status) == 0 && std::cmp_less(status.st_size, file_.size());
    require(has_faulted_ == 0 && !is_shorter, "{}: the file shrank while it was read", file_.path());
  }

 private:
  static void on_bus_error(int number, siginfo_t* fault, void* /*context*/) {
    const std::string_view bytes = innermost ? innermost->file_.bytes() : std::string_view();
    const auto offset = reinterpret_cast<uintptr_t>(fault->si_addr) - reinterpret_cast<uintptr_t>(bytes.data());
    if (offset < bytes.size() && mmap(const_cast<char*>(bytes.data()), bytes.size(), PROT_READ,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
      innermost->has_faulted_ = 1;
      return;
    }
    sigaction(number, &earlier_handler, nullptr);
    raise(number);
  }

  static inline thread_local ShrinkWatch* innermost = nullptr;
  static inline struct sigaction earlier_handler{};

  const MappedFile& file_;
  ShrinkWatch* outer_;
  volatile std::sig_atomic_t has_faulted_ = 0;
};

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  require(!error, "cannot read its external data: {}: {}", path.string(), error.message());
  return real;
}

}  // namespace

void parse_mapped(const std::string& path, const std::function<void(const InputFile&)>& parse) {
  const InputFile file = MappedFile::open(path);
  ShrinkWatch watch(*file);  // NOLINT(misc-const-correctness): the signal's handler changes it
  try {
    parse(file);
  } catch (const std::exception&) {
    watch.check();
    throw;
  }
  watch.check();
}

std::string read_whole_file(const std::string& path) {
  const InputFile file = MappedFile::open(path);
  std::string bytes(file->size(), '\0');
  file->read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string locate_weights(const std::string& model, const std::string& location) {
  const fs::path relative = location;
  const bool is_plain = !location.empty() && relative.is_relative() && !location.contains('\0') &&
                        !std::ranges::contains(relative, fs::path(".."));
  require(is_plain, "its external data '{}' is not inside the model's folder", location);
  const fs::path folder = fs::path(model).parent_path();
  const fs::path real = real_path(folder / relative);
  const fs::path real_folder = real_path(folder / ".");
  const bool is_inside = std::ranges::mismatch(real_folder, real).in1 == real_folder.end();
  // Download caches link both the model and its data into one folder of blobs.
  require(is_inside || real.parent_path() == real_path(model).parent_path(),
          "its external data '{}' is a link that leaves the model's folder", location);
  return real;
}

InputFile open_weights(const std::string& path) {
  InputFile file = MappedFile::open(path);
  constexpr uint64_t kTelling = 64;
  std::string start(std::min(file->size(), kTelling), '\0');
  file->read(0, std::as_writable_bytes(std::span(start)));
  const auto stand_in = failed_download(start);
  require(!stand_in, "its external data {} is {}", path, stand_in.value_or(""));
  return file;
}

}  // namespace regraft
