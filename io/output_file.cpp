#include "regraft/io/output_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <future>
#include <utility>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "regraft/core/error.h"
#include "regraft/core/mapped_file.h"
#include "regraft/core/recipes.h"
#include "regraft/io/file_pair.h"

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

// Other file systems can share blocks, or copy on the server. On ext4, reading and writing takes a third less time.
bool kernel_copies_faster(int descriptor) {
  struct statfs system{};
  return fstatfs(descriptor, &system) != 0 || system.f_type != EXT4_SUPER_MAGIC;
}

// Computes those of a rope's tensors that only come whole, in order, each on a second thread while the one before it is
// written.
class DeferredQueue {
 public:
  explicit DeferredQueue(const Rope& rope) {
    for (const Rope::Piece& piece : rope.pieces()) {
      const auto* tensor = std::get_if<Tensor>(&piece);
      if (tensor && !is_cheap_in_parts(*tensor)) tensors_.push_back(tensor);
    }
    start(std::launch::async | std::launch::deferred);
  }

  // Valid until the next call.
  std::string_view take() {
    constexpr size_t kMostHeld = size_t{48} << 20;
    pending_.get();
    const size_t size = tensors_[next_++]->byte_size();
    const char* bytes = buffers_[side_].bytes.get();
    const bool both_fit = next_ < tensors_.size() && size + tensors_[next_]->byte_size() <= kMostHeld;
    if (both_fit) side_ = 1 - side_;
    start(both_fit ? std::launch::async | std::launch::deferred : std::launch::deferred);
    return {bytes, size};
  }

 private:
  struct Buffer {
    std::unique_ptr<char[]> bytes;
    size_t capacity = 0;
  };

  void start(std::launch policy) {
    if (next_ == tensors_.size()) return;
    pending_ = std::async(policy, [&tensor = *tensors_[next_], &buffer = buffers_[side_]] {
      const size_t size = tensor.byte_size();
      if (buffer.capacity < size) buffer = {std::make_unique_for_overwrite<char[]>(size), size};
      tensor.read(std::as_writable_bytes(std::span(buffer.bytes.get(), size)));
    });
  }

  std::vector<const Tensor*> tensors_;
  size_t next_ = 0;
  Buffer buffers_[2];
  int side_ = 0;
  // Last, so that it is waited for before the buffers go.
  std::future<void> pending_;
};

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

void OutputFile::splice(const Tensor& tensor) {
  const uint64_t size = tensor.byte_size();
  uint64_t done = 0;
  const FileRange* range = tensor.file_range();
  while (range && done < size && kernel_copies_faster(descriptor_)) {
    auto offset = static_cast<off_t>(range->offset + done);
    HeldSignals::stop_if_asked();
    constexpr uint64_t kLongestCopy = 256 << 20;
    const ssize_t count = copy_file_range(range->file->descriptor(), &offset, descriptor_, nullptr,
                                          std::min(size - done, kLongestCopy), 0);
    if (count <= 0) break;
    done += count;
  }
  // The kernel also declines across file systems. A real fault shows again here.
  // Chunks fit the processor's cache, and end where the page cache's large pages do.
  constexpr uint64_t kChunk = 1 << 18;
  // Reads are widened to whole elements of any type.
  constexpr uint64_t kWidest = 16;
  chunk_.resize(kChunk + 2 * kWidest);
  uint64_t room = kChunk - static_cast<uint64_t>(lseek(descriptor_, 0, SEEK_CUR)) % kChunk;
  for (; done < size; room = kChunk) {
    const uint64_t count = std::min(size - done, room);
    const uint64_t begin = done / kWidest * kWidest;
    const uint64_t end = std::min(size, (done + count + kWidest - 1) / kWidest * kWidest);
    tensor.read_part(begin, std::as_writable_bytes(std::span(chunk_.data(), end - begin)));
    write(std::string_view(chunk_).substr(done - begin, count));
    done += count;
  }
}

void OutputFile::write(const Rope& rope) {
  // This finds a full disk early, and spares ext4 the flush that it starts when one file is renamed over another.
  if (!is_stream_ && fallocate(descriptor_, 0, lseek(descriptor_, 0, SEEK_CUR), static_cast<off_t>(rope.size())) != 0) {
    check(errno != ENOSPC);
  }
  DeferredQueue deferred(rope);
  for (const Rope::Piece& piece : rope.pieces()) {
    const auto* tensor = std::get_if<Tensor>(&piece);
    if (!tensor) {
      write(std::get<std::string>(piece));
    } else if (!is_cheap_in_parts(*tensor)) {
      write(deferred.take());
    } else if (tensor->file_range() || tensor->is_deferred()) {
      splice(*tensor);
    } else {
      const Bytes bytes = tensor->bytes();
      write(std::string_view(bytes.as<char>()));
    }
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
