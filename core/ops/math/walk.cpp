#include "regraft/core/ops/math/walk.h"

#include "regraft/core/error.h"
#include "regraft/core/type.h"

namespace regraft::ops {

Walk::Walk(Ints shape, Ints strides)
    : shape_(std::move(shape)), strides_(std::move(strides)), position_(shape_.size()) {}

Walk Walk::broadcasting(const Ints& from, const Ints& to) {
  const Ints own = strides_of(from);
  Ints strides(to.size());
  for (size_t back = 1; back <= from.size(); ++back) {
    const int64_t size = from[from.size() - back];
    if (back > to.size() || (size != 1 && size != to[to.size() - back])) {
      fail("[{}] does not broadcast to [{}]", join(from), join(to));
    }
    if (size != 1) strides[to.size() - back] = own[from.size() - back];
  }
  return {to, std::move(strides)};
}

Walk Walk::transposing(const Ints& shape, const Ints& perm) {
  return {permuted(shape, perm), permuted(strides_of(shape), perm)};
}

Walk::Line Walk::split_off_line() {
  Line line;
  for (; !shape_.empty(); shape_.pop_back(), strides_.pop_back(), position_.pop_back()) {
    if (line.length == 1) line.step = strides_.back();
    if (shape_.back() != 1 && strides_.back() != line.step * line.length) break;
    line.length *= shape_.back();
  }
  return line;
}

int64_t Walk::offset_at(int64_t index) const {
  int64_t offset = 0;
  for (size_t axis = shape_.size(); axis-- > 0; index /= shape_[axis]) offset += index % shape_[axis] * strides_[axis];
  return offset;
}

Ints broadcast_sizes(const Ints& a, const Ints& b) {
  if (a == b || b.empty()) return a;
  return a.empty() ? b : *to_ints(broadcast(to_shape(a), to_shape(b)));
}

Ints axes_from(int64_t first, size_t rank) {
  Ints axes;
  for (int64_t axis = first; axis < static_cast<int64_t>(rank); ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace regraft::ops
