#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Checked arithmetic on sizes, axes and permutations. Each function throws an Error on a value out of range.
namespace regraft {

using Ints = std::vector<int64_t>;

int64_t element_count(std::span<const int64_t> shape);
// Row-major, in elements.
Ints strides_of(std::span<const int64_t> shape);

// An axis counted from either end, as one counted from the front.
int64_t normalize_axis(int64_t axis, size_t rank);
// The same for each, in the given order. Repeats are an error.
Ints normalize_axes(std::span<const int64_t> axes, size_t rank);

// In a permutation, axis k of the result is axis perm[k] of the operand.
Ints identity_permutation(size_t rank);
bool is_permutation(std::span<const int64_t> perm);
bool is_identity(std::span<const int64_t> perm);
Ints inverse(std::span<const int64_t> perm);
// The one permutation that does `first` and then `second`.
Ints compose(std::span<const int64_t> first, std::span<const int64_t> second);

template <class T>
std::vector<T> permuted(const std::vector<T>& items, std::span<const int64_t> perm) {
  std::vector<T> result;
  result.reserve(perm.size());
  for (const int64_t axis : perm) result.push_back(items[normalize_axis(axis, items.size())]);
  return result;
}

}  // namespace regraft
