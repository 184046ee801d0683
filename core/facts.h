#pragma once

#include <optional>
#include <vector>

#include "regraft/core/tensor.h"
#include "regraft/core/type.h"

namespace regraft {

// Contents are tracked for tensors of at most this many elements.
inline constexpr int64_t kMaxContents = 64;

// What holds of a value on every run that computes it without an error.
struct Facts {
  Type type;
  // The elements of a small integer or bool tensor of fixed shape, row-major.
  std::optional<std::vector<Dim>> contents;
  // The whole tensor, if it is a constant that has already been computed.
  std::optional<Tensor> constant;

  static Facts of(const Tensor& tensor);
  bool identical(const Facts& other) const;
  // The tensor, if `constant` or `contents` gives every element.
  std::optional<Tensor> known_tensor() const;
};

// The values that an integer or bool type holds. For u64, only those that an i64 holds too.
Interval range_of(ElementType type);
// Whether values of this type have their contents tracked.
bool has_tracked_contents(const Type& type);
// The most that can be said of a value of which either holds.
Facts common_facts(const Facts& a, const Facts& b);

}  // namespace regraft
