#pragma once

#include <span>
#include <vector>

#include "regraft/passes/recurrent/algebra.h"

// Packs a cell's weights as the recurrent ops want them.
namespace regraft::passes {

// For each feature, a number times the factors. At most one of those is vectors.
struct Term {
  std::vector<double> scale;
  std::vector<Weights> factors;
};

// A sum, for one gate.
using Block = std::vector<Term>;

struct Packer {
  Patch& patch;
  const Node& loop;
  ElementType type;
  int64_t width;

  // The gates one after another, as [1, gates * width] or [1, gates * width, depth]. It is a constant if the weights
  // are. Gates that come from the same tensors are taken together, so few nodes are left otherwise.
  Value* pack(std::vector<Block> gates) const;
};

// Adds the node, or the constant that it comes to. Unlike folding it has no limit: it serves to rearrange weights.
Value* computed(Patch& patch, Name op, const Values& operands, Attributes attributes = {});
// A Concat of that kind, unless there is only one part.
Value* joined(Patch& patch, const Values& parts, int64_t axis);

}  // namespace regraft::passes
