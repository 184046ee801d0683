#pragma once

#include <optional>
#include <vector>

#include "regraft/core/patch.h"
#include "regraft/passes/layout/cost.h"
#include "regraft/passes/layout/layout.h"

namespace regraft::passes {

// The axes over which an op or a port works, and how each of its tensors lies in them. What it does not act along may
// be permuted, merged, split or sliced.
struct Frame {
  struct Tensor {
    Value* value = nullptr;
    // Null for one that the op gives.
    Use* use = nullptr;
    // For each of its axes, that of the frame. They ascend.
    Ints axes;
    // The axes that it lacks count as unit axes.
    bool broadcasts = false;
  };
  // An operand with an entry for each axis, or with two such halves.
  struct List {
    size_t operand = 0;
    // The entry for an axis that is left alone.
    int64_t neutral = 0;
    size_t halves = 1;
  };

  size_t rank = 0;
  std::vector<Tensor> tensors;
  // Axes that must stay whole, unless the op reduces them.
  Ints acted;
  // So many axes must stay last, and in order.
  size_t trailing = 0;
  // Where the op names the axes that it acts along.
  bool has_axis_attribute = false;
  std::optional<size_t> axes_operand;
  std::vector<List> lists;
};

// Nothing for an op that is tied to its layout, or whose ranks or axes are unknown.
std::optional<Frame> frame_of(const Node& node);
std::optional<Frame> frame_of(const Port& port);

}  // namespace regraft::passes
