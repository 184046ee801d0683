#include "regraft/core/axes.h"

#include <algorithm>
#include <numeric>

#include "regraft/core/error.h"

namespace regraft {

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  bool overflows = false;
  for (const int64_t size : shape) {
    require(size >= 0, "a dimension is negative ({})", size);
    // Zeros are left out, so that any product of these dimensions is known to fit.
    overflows |= __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count);
  }
  if (overflows) fail("the shape [{}] is too large", join(shape));
  return std::ranges::contains(shape, 0) ? 0 : count;
}

Ints strides_of(std::span<const int64_t> shape) {
  Ints strides(shape.size(), 1);
  for (size_t k = shape.size(); k-- > 1;) strides[k - 1] = strides[k] * shape[k];
  return strides;
}

int64_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Ints normalize_axes(std::span<const int64_t> axes, size_t rank) {
  Ints result;
  for (const int64_t given : axes) {
    const int64_t axis = normalize_axis(given, rank);
    require(!std::ranges::contains(result, axis), "axis {} is given twice", axis);
    result.push_back(axis);
  }
  return result;
}

Ints identity_permutation(size_t rank) {
  Ints perm(rank);
  std::ranges::iota(perm, 0);
  return perm;
}

bool is_permutation(std::span<const int64_t> perm) {
  std::vector<bool> seen(perm.size());
  for (const int64_t axis : perm) {
    if (axis < 0 || axis >= std::ssize(perm) || seen[axis]) return false;
    seen[axis] = true;
  }
  return true;
}

bool is_identity(std::span<const int64_t> perm) { return std::ranges::equal(perm, identity_permutation(perm.size())); }

Ints inverse(std::span<const int64_t> perm) {
  if (!is_permutation(perm)) fail("[{}] is not a permutation", join(perm));
  Ints result(perm.size());
  for (size_t k = 0; k < perm.size(); ++k) result[perm[k]] = static_cast<int64_t>(k);
  return result;
}

Ints compose(std::span<const int64_t> first, std::span<const int64_t> second) {
  if (first.size() != second.size() || !is_permutation(first) || !is_permutation(second)) {
    fail("[{}] and [{}] are not permutations of one rank", join(first), join(second));
  }
  return permuted(Ints(first.begin(), first.end()), second);
}

}  // namespace regraft
