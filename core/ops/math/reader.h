#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "regraft/core/ops/math/numbers.h"
#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {

// Element-wise kernels take this many elements at a time, which stay in the processor's cache.
inline constexpr int64_t kRunLength = 1024;

// An operand's elements in a carrier, broadcast to a shape, run after run.
template <class T>
class Reader {
 public:
  Reader(const Tensor& tensor, const Ints& shape) : type_(tensor.type()), bytes_(tensor.bytes()) {
    const int64_t count = element_count(shape);
    if (tensor.count() == count || count == 0) return;
    if (tensor.count() == 1) {
      widen<T>(type_, bytes_.data(), 0, {&only_.emplace(), 1});
      return;
    }
    line_ = walk_.emplace(Walk::broadcasting(tensor.shape(), shape)).split_off_line();
    all_.resize(tensor.count());
    widen<T>(type_, bytes_.data(), 0, all_);
  }

  void read(std::span<T> run) {
    if (only_) return std::fill(run.begin(), run.end(), T(*only_));
    if (!walk_) return widen(type_, bytes_.data(), std::exchange(next_, next_ + std::ssize(run)), run);
    while (!run.empty()) {
      if (left_in_line_ == 0) {
        next_ = walk_->next();
        left_in_line_ = line_.length;
      }
      const int64_t count = std::min(left_in_line_, std::ssize(run));
      line_.step == 0 ? std::fill_n(run.data(), count, T(all_[next_])) : std::copy_n(&all_[next_], count, run.data());
      next_ += count * line_.step;
      left_in_line_ -= count;
      run = run.subspan(count);
    }
  }

 private:
  ElementType type_;
  Bytes bytes_;
  int64_t next_ = 0;
  std::optional<T> only_;
  std::optional<Walk> walk_;
  Walk::Line line_;
  int64_t left_in_line_ = 0;
  std::vector<T> all_;
};

}  // namespace regraft::ops
