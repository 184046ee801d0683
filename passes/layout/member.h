#pragma once

#include <optional>
#include <vector>

#include "regraft/passes/layout/frame.h"

namespace regraft::passes {

// A node or a port, as it would be in another layout.
struct Member {
  struct Slot {
    Value* value = nullptr;
    // Null for a value that the member gives.
    Use* use = nullptr;
    Layout layout;
  };

  Node* node = nullptr;
  // Null unless the member is just this port of the node.
  Port* port = nullptr;
  // A view has a route instead of these.
  Frame frame;
  Layout layout;
  Route route;
  std::vector<Slot> slots;
  // Of what it needs besides its tensors.
  Cost cost;
};

// The member that reads, or gives, the slot's value in the slot's layout. Nothing if there is none.
std::optional<Member> member_at(const Member::Slot& slot);

// The node anew. `operands` has the values of its slots in their layouts, and its other operands as they were.
Values rebuild(Patch& patch, const Member& member, Values operands);

}  // namespace regraft::passes
