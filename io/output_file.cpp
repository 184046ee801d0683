#include "regraft/io/output_file.h"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "regraft/core/error.h"
#include "regraft/io/file_pair.h"
#include "regraft/io/rope_writer.h"

namespace regraft {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;

// The last link may dangle.
std::string followed(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int k = 0; k < kMostLinks && fs::is_symlink(path, error); ++k) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

std::string folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// Tries names beside `destination` until `create` makes one. Empty on failure, with errno set.
template <class Create>
std::string create_beside(const std::string& destination, const Create& create) {
  for (int attempt = 0;; ++attempt) {
    std::string name = str("{}/.regraft-{}-{}", folder_of(destination), getpid(), attempt);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

}  // namespace

OutputFile::OutputFile(std::string path, Link link) : path_(std::move(path)) {
  struct stat status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  check(exists || errno == ENOENT);
  is_stream_ = exists && !S_ISREG(status.st_mode);
  if (is_stream_) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    check(descriptor_ >= 0);
    return;
  }
  destination_ = link == Link::Follow ? followed(path_) : path_;
  check(!exists || access(path_.c_str(), W_OK) == 0);
  open_temporary();
  if (exists) fchmod(descriptor_, status.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) fail("{}: cannot write it: {}", path_, std::strerror(errno));
}

void OutputFile::open_temporary() {
  // A file with no name can only be given one through /proc.
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open(folder_of(destination_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
    if (descriptor_ >= 0) return;
  }
  held_signals_.emplace();
  temporary_ = create_beside(destination_, [&](const char* name) {
    descriptor_ = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
    return descriptor_ >= 0;
  });
  check(descriptor_ >= 0);
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    HeldSignals::stop_if_asked();
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    check(count >= 0 || errno == EINTR);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void OutputFile::write(const Rope& rope) {
  // This finds a full disk early, and spares ext4 the flush that it starts when one file is renamed over another.
  if (!is_stream_ && fallocate(descriptor_, 0, lseek(descriptor_, 0, SEEK_CUR), static_cast<off_t>(rope.size())) != 0) {
    check(errno != ENOSPC);
  }
  try {
    write_rope(rope, descriptor_, is_stream_);
  } catch (const std::system_error& error) {
    fail("{}: cannot write it: {}", path_, error.code().message());
  }
}

bool OutputFile::link_as(const char* name) const {
  return linkat(AT_FDCWD, str("/proc/self/fd/{}", descriptor_).c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

void OutputFile::finish() { check(close(std::exchange(descriptor_, -1)) == 0); }

void OutputFile::place(const std::string& name) {
  check(!temporary_.empty() || link_as(name.c_str()));
  // Some file systems report a full disk only now.
  finish();
  check(temporary_.empty() || rename(temporary_.c_str(), name.c_str()) == 0);
  temporary_.clear();
}

void OutputFile::commit() {
  if (is_stream_) return finish();
  if (temporary_.empty()) {
    if (link_as(destination_.c_str())) return finish();
    // A link replaces nothing, so the file needs another name first.
    held_signals_.emplace();
    temporary_ = create_beside(destination_, [&](const char* name) { return link_as(name); });
    check(!temporary_.empty());
  }
  place(destination_);
}

void OutputFile::commit_with(OutputFile& data) {
  const HeldSignals held;
  if (is_stream_ || data.is_stream_) {
    data.commit();
    return commit();
  }
  try {
    replace_pair({destination_, [&](const fs::path& name) { place(name); }},
                 {data.destination_, [&](const fs::path& name) { data.place(name); }});
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot write it: {}", path_, error.code().message());
  }
}

uint64_t write_with_weights(const std::string& path, const Rope& model, const std::string& weights_path,
                            const Rope& weights) {
  // Where a link leads, the other file of the pair is not.
  OutputFile file(path, OutputFile::Link::Replace);
  OutputFile weights_file(weights_path, OutputFile::Link::Replace);
  weights_file.write(weights);
  file.write(model);
  file.commit_with(weights_file);
  return model.size() + weights.size();
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code error;
  const fs::path real = fs::canonical(a, error);
  return !error && real == fs::canonical(b, error);
}

}  // namespace regraft
