#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "regraft/core/deferred.h"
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

// Replaces each value by a function of it and of the element of `source` that the walk comes to.
template <class T, class U, class Combine>
void combine_along(std::span<T> values, const U* source, Walk walk, Combine combine) {
  const auto [length, step] = walk.split_off_line();
  for (size_t at = 0; at < values.size(); at += length) {
    T* line = &values[at];
    const U* from = source + walk.next();
    if (step == 0) {
      const U only = *from;
      for (int64_t k = 0; k < length; ++k) line[k] = combine(line[k], only);
    } else if (step == 1) {
      for (int64_t k = 0; k < length; ++k) line[k] = combine(line[k], from[k]);
    } else {
      for (int64_t k = 0; k < length; ++k) line[k] = combine(line[k], from[k * step]);
    }
  }
}

// The same with an operand that broadcasts to `x`. Throws an Error if it does not.
template <class T, class U, class Combine>
void combine_with(Array<T>& x, const Array<U>& operand, Combine combine) {
  combine_along(std::span(x.values), operand.values.data(), Walk::broadcasting(operand.shape, x.shape), combine);
}

// The elements that a walk over `shape` comes to.
template <class T>
Array<T> picked(const T* source, Ints shape, Walk walk) {
  std::vector<T> values(element_count(shape));
  combine_along(std::span(values), source, std::move(walk), [](const T&, const T& value) { return value; });
  return {std::move(shape), std::move(values)};
}

template <class T>
Array<T> transpose(Array<T> array, const Ints& perm) {
  if (std::ranges::is_sorted(perm)) return array;
  if constexpr (std::is_arithmetic_v<T>) {
    constexpr size_t kWorthTiles = 1 << 10;
    if (array.values.size() >= kWorthTiles) {
      const Tensor moved = transposed(Tensor::of(array.shape, array.values), perm);
      moved.read(std::as_writable_bytes(std::span(array.values)));
      return {moved.shape(), std::move(array.values)};
    }
  }
  return picked(array.values.data(), permuted(array.shape, perm), Walk::transposing(array.shape, perm));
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
