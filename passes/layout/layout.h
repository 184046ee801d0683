#pragma once

#include <optional>
#include <vector>

#include "regraft/core/type.h"

namespace regraft::passes {

// Another arrangement of a tensor's elements: what a Transpose and then a Reshape would make of it.
struct Layout {
  // Some old axes, and the new sizes that hold their elements. Either list may be empty if the other holds only ones.
  struct Block {
    Ints axes;
    Shape sizes;

    // One axis that stays whole, so that its size does not matter.
    bool is_plain() const { return axes.size() == 1 && sizes.size() == 1; }
  };

  // In the new order.
  std::vector<Block> blocks;

  static Layout transposed(const Shape& from, const Ints& perm);
  // In blocks as small as can be. Nothing unless the two shapes provably hold as many elements.
  static std::optional<Layout> reshaped(const Shape& from, const Ints& perm, const Shape& to);

  Ints perm() const;
  Shape shape() const;
  bool only_permutes() const;
  const Block& block_of(int64_t axis) const;
  // The first new axis of that block.
  int64_t position_of(int64_t axis) const;

  // These are for a tensor that has the shape `from`.
  bool moves_data(const Shape& from) const;
  bool changes(const Shape& from) const;
  bool acts_like(const Layout& other, const Shape& from) const;
};

// The axes of `perm` that are longer than 1, or may be.
Ints without_unit_axes(Ints perm, const Shape& shape);

}  // namespace regraft::passes
