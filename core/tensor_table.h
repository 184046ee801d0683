#pragma once

#include <optional>

#include "regraft/core/digest.h"
#include "regraft/core/hash.h"
#include "regraft/core/tables.h"

namespace regraft {

// Finds an item by the contents of a tensor. More of a tensor is read only where it cannot be told from another, as
// pruned weights cannot by a sample, and then only once.
template <class Item>
class TensorTable {
 public:
  // The item for this tensor, or an empty place for one; valid until the next call. `is_another` says whether an item
  // stands for some other tensor. Tensors with different seeds are kept apart.
  template <class IsAnother>
  std::optional<Item>& place(const Tensor& tensor, const IsAnother& is_another, size_t seed = 0) {
    size_t key = hash_combine(seed, tensor.hash());
    for (Coverage next = Coverage::Ends;; next = Coverage::Whole) {
      std::optional<Item>& item = items_[key];
      if (!item || !is_another(*item)) return item;
      key = hash_combine(key, digest_of(tensor, next));
    }
  }

 private:
  FlatMap<size_t, std::optional<Item>> items_;
};

}  // namespace regraft
