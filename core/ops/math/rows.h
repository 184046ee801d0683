#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "regraft/core/ops/math/numbers.h"
#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {

// The permutation that moves `axes` to the back, in their order.
inline Ints moving_last(const Ints& axes, size_t rank) {
  Ints perm = identity_permutation(rank);
  std::erase_if(perm, [&](int64_t axis) { return std::ranges::contains(axes, axis); });
  perm.insert(perm.end(), axes.begin(), axes.end());
  return perm;
}

template <class T>
Array<T> transpose(Array<T> array, const Ints& perm) {
  if (is_identity(perm)) return array;
  Array<T> result{permuted(array.shape, perm), std::vector<T>(array.values.size())};
  Walk walk = Walk::transposing(array.shape, perm);
  for (T& value : result.values) value = array.values[walk.next()];
  return result;
}

// An array regrouped so that each row runs over some axes, with one row for each position on the others. Every op
// that works along axes works on these.
template <class T>
class Rows {
 public:
  // The axes are normalized.
  Rows(Array<T> array, const Ints& axes)
      : length_(element_count(permuted(array.shape, axes))),
        perm_(moving_last(axes, array.shape.size())),
        array_(transpose(std::move(array), perm_)) {}

  // Rows with no elements are not counted, though they can be indexed.
  int64_t count() const { return length_ == 0 ? 0 : std::ssize(array_.values) / length_; }
  std::span<T> operator[](int64_t index) { return std::span(array_.values).subspan(index * length_, length_); }
  // In the original order.
  Array<T> restored() && { return transpose(std::move(array_), inverse(perm_)); }

 private:
  int64_t length_;
  Ints perm_;
  Array<T> array_;
};

// The shape with `axes` dropped, or kept with size 1.
template <class Size>
std::vector<Size> reduced_shape(const std::vector<Size>& shape, const Ints& axes, bool keep) {
  std::vector<Size> result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!std::ranges::contains(axes, axis)) {
      result.push_back(shape[axis]);
    } else if (keep) {
      result.push_back(1);
    }
  }
  return result;
}

}  // namespace regraft::ops
