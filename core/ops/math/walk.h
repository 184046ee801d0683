#pragma once

#include <cstdint>
#include <span>

#include "regraft/core/axes.h"

namespace regraft::ops {

// Visits the positions of a shape in row-major order, over and over, and keeps their offset under some strides.
class Walk {
 public:
  Walk(Ints shape, Ints strides);
  explicit Walk(const Ints& shape) : Walk(shape, strides_of(shape)) {}
  // Over `to`, with offsets into `from`. Throws an Error unless `from` broadcasts to it.
  static Walk broadcasting(const Ints& from, const Ints& to);
  // Over the transposed shape, with offsets into the original.
  static Walk transposing(const Ints& shape, const Ints& perm);

  struct Line {
    int64_t length = 1;
    int64_t step = 0;
  };
  // Before the walk starts: takes off as many of the last axes as make one evenly spaced line. From then on, each
  // offset is that of a line's start.
  Line split_off_line();

  const Ints& position() const { return position_; }
  // The offset of the position with this number.
  int64_t offset_at(int64_t index) const;

  // Gives the offset, and moves on.
  int64_t next() {
    const int64_t current = offset_;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      offset_ += strides_[axis];
      if (++position_[axis] < shape_[axis]) break;
      offset_ -= strides_[axis] * shape_[axis];
      position_[axis] = 0;
    }
    return current;
  }

 private:
  Ints shape_;
  Ints strides_;
  Ints position_;
  int64_t offset_ = 0;
};

// As NumPy does. Throws an Error if they clash.
Ints broadcast_sizes(const Ints& a, const Ints& b);

// The axes from `first` on.
Ints axes_from(int64_t first, size_t rank);

}  // namespace regraft::ops
