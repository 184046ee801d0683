#pragma once

#include <cstddef>
#include <span>

#include "regraft/core/tensor.h"

namespace regraft {

// A recipe that computes any run of whole elements on its own.
class PiecewiseRecipe : public Recipe {
 public:
  virtual void compute_part(size_t offset, std::span<std::byte> into) const = 0;
  // Whether a run costs no more than its share of the whole.
  virtual bool is_cheap_in_parts() const = 0;
  // Otherwise, a length such that runs of it, taken from the start, cost little more than their share. Zero if none.
  virtual size_t band_size() const { return 0; }

  void compute_element(int64_t index, std::span<std::byte> into) const final {
    compute_part(index * into.size(), into);
  }
};

// Null unless the tensor is deferred. The tensor may be a reshaped view of what the recipe was made for.
const Recipe* recipe_of(const Tensor& tensor);

// Whether read_part can go through the whole tensor as fast as read does, so that it need never be held whole.
bool is_cheap_in_parts(const Tensor& tensor);
// How many bytes to read at a time of a tensor that is not. It may be all of them.
size_t band_size_of(const Tensor& tensor);

}  // namespace regraft
