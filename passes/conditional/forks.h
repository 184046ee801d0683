#pragma once

#include <array>
#include <optional>
#include <vector>

#include "regraft/core/graph.h"

// Choices between two values, and chains of them.
namespace regraft::passes::conditional {

// The value that this one is a reshaping of, at any remove; or itself.
Value* without_reshapes(Value* value);

// A Where on a one-element condition, or a Select on a bool.
struct Fork {
  Node* node;
  Value* condition;
  // If true, and if false, like the bodies of an If.
  std::array<Value*, 2> sides;
};
std::optional<Fork> as_fork(Node& node);
// A fork that gives one side as it is, without broadcasting it.
bool is_whole_fork(Node& node);
// Whether a fork is one side of a whole fork, and has no other reader.
bool continues_chain(const Node& fork);

// Forks that feed each other, nested either way.
struct Chain {
  // A link or a leaf, by its position.
  struct Side {
    bool is_leaf = false;
    size_t position = 0;
  };
  struct Link {
    Value* condition;
    std::array<Side, 2> sides;
  };

  // The root comes first, and each link before those that it reads.
  std::vector<Link> links;
  // In reading order: what a condition gives if true comes before what it gives if false.
  Values leaves;
  // The most links between the root and a leaf.
  size_t depth = 0;
};
// The root is a fork. It is followed through the forks that `is_link` accepts, and that have no other reader.
Chain read_chain(Node& root, bool (*is_link)(Node&));

// The same decisions, made by `fork` among other leaves.
template <class MakeFork>
Value* rebuild_chain(const Chain& chain, const Values& leaves, const MakeFork& fork) {
  Values made(chain.links.size());
  const auto value_of = [&](const Chain::Side& side) { return (side.is_leaf ? leaves : made)[side.position]; };
  for (size_t k = chain.links.size(); k-- > 0;) {
    const auto& [condition, sides] = chain.links[k];
    made[k] = fork(condition, value_of(sides[0]), value_of(sides[1]));
  }
  return made[0];
}

}  // namespace regraft::passes::conditional
