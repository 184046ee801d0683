#include "regraft/io/rope_writer.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <future>
#include <system_error>
#include <thread>

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "regraft/core/mapped_file.h"
#include "regraft/core/recipes.h"
#include "regraft/io/held_signals.h"

namespace regraft {
namespace {

// Fits the processor's cache. Such windows end where the page cache's large pages do.
constexpr uint64_t kWindow = 1 << 18;

// Other file systems can share blocks, or copy on the server. On ext4, reading and writing takes a third less time.
bool kernel_copies_faster(int descriptor) {
  struct statfs system{};
  return fstatfs(descriptor, &system) != 0 || system.f_type != EXT4_SUPER_MAGIC;
}

// Any bytes of the piece, even where they cut an element in two.
void read_piece(const Rope::Piece& piece, uint64_t begin, std::span<std::byte> into) {
  const auto* tensor = std::get_if<Tensor>(&piece);
  if (!tensor) {
    std::memcpy(into.data(), std::get<std::string>(piece).data() + begin, into.size());
    return;
  }
  const size_t unit = tensor->is_deferred() ? bit_width(tensor->type()) / 8 : 1;
  while (!into.empty()) {
    const size_t skipped = begin % unit;
    const bool is_cut = skipped > 0 || into.size() < unit;
    const size_t count = is_cut ? std::min(unit - skipped, into.size()) : into.size() / unit * unit;
    std::vector<std::byte> element(is_cut ? unit : 0);
    tensor->read_part(begin - skipped, is_cut ? std::span(element) : into.first(count));
    if (is_cut) std::memcpy(into.data(), &element[skipped], count);
    begin += count;
    into = into.subspan(count);
  }
}

class RopeWriter {
 public:
  RopeWriter(const Rope& rope, int descriptor, bool is_stream)
      : pieces_(rope.pieces()), descriptor_(descriptor), is_stream_(is_stream) {
    starts_.push_back(is_stream ? 0 : lseek(descriptor, 0, SEEK_CUR));
    const bool lets_kernel_copy = !is_stream && kernel_copies_faster(descriptor);
    for (const Rope::Piece& piece : pieces_) plan(piece, lets_kernel_copy);
  }

  void write() {
    std::vector<std::future<void>> helpers;
    for (size_t k = thread_count(); k > 1; --k)
      helpers.push_back(std::async(std::launch::async | std::launch::deferred, [this] { work(); }));
    work();
    for (std::future<void>& helper : helpers) helper.get();
    if (!is_stream_) lseek(descriptor_, static_cast<off_t>(starts_.back()), SEEK_SET);
  }

 private:
  // A range of the file.
  struct Task {
    enum class Kind { Gather, Compute, CopyInKernel };

    Kind kind;
    uint64_t begin;
    uint64_t end;
    // The first that it takes bytes from. Only gathering goes on to later ones.
    size_t piece;
  };

  class Buffer {
   public:
    std::span<std::byte> first(size_t size) {
      if (capacity_ < size) {
        bytes_.reset();
        bytes_ = std::make_unique_for_overwrite<std::byte[]>(capacity_ = std::max<size_t>(size, kWindow));
      }
      return {bytes_.get(), size};
    }

   private:
    std::unique_ptr<std::byte[]> bytes_;
    size_t capacity_ = 0;
  };

  void plan(const Rope::Piece& piece, bool lets_kernel_copy) {
    using enum Task::Kind;
    constexpr uint64_t kLongestCopy = 256 << 20;
    const size_t index = starts_.size() - 1;
    const auto* tensor = std::get_if<Tensor>(&piece);
    uint64_t begin = starts_.back();
    const uint64_t end =
        starts_.emplace_back(begin + (tensor ? tensor->byte_size() : std::get<std::string>(piece).size()));
    if (tensor && !is_cheap_in_parts(*tensor)) {
      const uint64_t band = std::min(band_size_of(*tensor), end - begin);
      for (; begin < end; begin += band) tasks_.push_back({Compute, begin, std::min(end, begin + band), index});
      largest_band_ = std::max(largest_band_, band);
      return;
    }
    const bool is_copied = lets_kernel_copy && tensor && tensor->file_range() && end - begin >= kWindow;
    for (; begin < end; begin = tasks_.back().end) {
      const uint64_t stop = std::min(end, is_copied ? begin + kLongestCopy : (begin / kWindow + 1) * kWindow);
      if (!is_copied && begin % kWindow != 0 && !tasks_.empty() && tasks_.back().kind == Gather) {
        tasks_.back().end = stop;
      } else {
        tasks_.push_back({is_copied ? CopyInKernel : Gather, begin, stop, index});
      }
    }
  }

  // A file takes one write at a time, so threads gain only as long as reading and computing take longer than that.
  size_t thread_count() const {
    constexpr uint64_t kWorthThreads = 4 << 20;
    constexpr uint64_t kMostHeld = 128 << 20;
    if (is_stream_ || starts_.back() - starts_.front() < kWorthThreads) return 1;
    const uint64_t useful = largest_band_ == 0 ? 2 : std::clamp<uint64_t>(kMostHeld / largest_band_, 2, 6);
    return std::min<size_t>(useful, std::thread::hardware_concurrency());
  }

  void work() try {
    Buffer buffer;
    for (size_t next = 0; (next = next_task_++) < tasks_.size();) {
      const Task& task = tasks_[next];
      switch (task.kind) {
        case Task::Kind::Gather: gather(task, buffer); break;
        case Task::Kind::Compute: compute(task, buffer); break;
        case Task::Kind::CopyInKernel: copy_in_kernel(task, buffer); break;
      }
    }
  } catch (...) {
    next_task_ = tasks_.size();
    throw;
  }

  void gather(const Task& task, Buffer& buffer) const {
    const std::span<std::byte> bytes = buffer.first(task.end - task.begin);
    for (size_t k = task.piece; starts_[k] < task.end; ++k) {
      const uint64_t begin = std::max(task.begin, starts_[k]);
      const uint64_t end = std::min(task.end, starts_[k + 1]);
      read_piece(pieces_[k], begin - starts_[k], bytes.subspan(begin - task.begin, end - begin));
    }
    put(bytes, task.begin);
  }

  void compute(const Task& task, Buffer& buffer) const {
    const std::span<std::byte> bytes = buffer.first(task.end - task.begin);
    std::get<Tensor>(pieces_[task.piece]).read_part(task.begin - starts_[task.piece], bytes);
    put(bytes, task.begin);
  }

  void copy_in_kernel(const Task& task, Buffer& buffer) const {
    HeldSignals::stop_if_asked();
    const FileRange& range = *std::get<Tensor>(pieces_[task.piece]).file_range();
    auto from = static_cast<off_t>(range.offset + task.begin - starts_[task.piece]);
    auto to = static_cast<off_t>(task.begin);
    while (std::cmp_less(to, task.end)) {
      if (copy_file_range(range.file->descriptor(), &from, descriptor_, &to, task.end - to, 0) <= 0) break;
    }
    // The kernel also declines across file systems. A real fault shows again here.
    for (uint64_t begin = to; begin < task.end; begin += kWindow)
      gather({Task::Kind::Gather, begin, std::min(task.end, begin + kWindow), task.piece}, buffer);
  }

  void put(std::span<const std::byte> bytes, uint64_t offset) const {
    while (!bytes.empty()) {
      HeldSignals::stop_if_asked();
      const ssize_t count = is_stream_ ? ::write(descriptor_, bytes.data(), bytes.size())
                                       : pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw std::system_error(errno, std::generic_category());
      bytes = bytes.subspan(count);
      offset += count;
    }
  }

  std::span<const Rope::Piece> pieces_;
  int descriptor_;
  bool is_stream_;
  // Where each piece lies in the file, and where the last one ends.
  std::vector<uint64_t> starts_;
  std::vector<Task> tasks_;
  uint64_t largest_band_ = 0;
  std::atomic<size_t> next_task_ = 0;
};

}  // namespace

void write_rope(const Rope& rope, int descriptor, bool is_stream) { RopeWriter(rope, descriptor, is_stream).write(); }

}  // namespace regraft
