#pragma once

#include <optional>
#include <string>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft {

// A reason against a node, or nothing.
using Objection = std::optional<std::string>;

// Where the result is headed. This is all that passes know of file formats and runtimes. The base class accepts
// everything, as the text form does.
class Target {
 public:
  // Cases that are valid, but that the runtime does not survive.
  struct Quirks {
    // A loop with slices fails if they have length 0.
    bool sliced_loop_needs_a_trip = false;
    // A loop fails if it stacks an empty result on an axis other than 0, or slices such an axis before an empty one.
    bool empty_stack_needs_axis_0 = false;
    // RNN, GRU and LSTM fail on an empty batch, and fail or end in zeros on a sequence with no steps.
    bool recurrent_op_needs_data = false;
  };

  virtual ~Target() = default;

  // Why the format cannot hold the node. Legalization lowers such nodes, and a writer refuses them.
  // For a node with bodies, this concerns its ports, not the nodes inside.
  virtual Objection cannot_express(const Node& /*node*/) const { return std::nullopt; }
  // Why the runtime would refuse the node. One that the input holds is kept, but no rewrite makes another.
  virtual Objection cannot_run(const Node& /*node*/) const { return std::nullopt; }

  // Why no rewrite may make this node: either of the above, or the user's ban.
  Objection objection(const Node& node) const;

  Quirks quirks;
  std::vector<Name> forbidden_ops;
};

}  // namespace regraft
