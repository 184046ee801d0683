#pragma once

#include <optional>

#include "regraft/core/patch.h"

namespace regraft::passes::conditional {

// One of several values, by an integer.
struct Pick {
  Node* node;
  Value* index;
  // Each is read once for each time that it is listed, by nodes that go with `node`.
  Values items;
  // A negative index counts from the end.
  bool wraps = false;
  // The items have the result's elements, but maybe not its shape.
  bool reshapes = false;
};

// The ops at which as_pick finds something.
std::vector<Name> picking_ops();
// A Select on an integer, or a read of one position from values that are stacked or listed just for that.
std::optional<Pick> as_pick(Node& node);

// The items, without the reshapes that made them fit for stacking. These two throw an Error if that takes sizes that
// are not fixed.
Values alternatives_of(Patch& patch, const Pick& pick);
// Replaces the node with one of those alternatives.
void replace_pick(Patch& patch, const Pick& pick, Value* chosen);

}  // namespace regraft::passes::conditional
