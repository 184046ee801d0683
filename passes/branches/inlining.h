#pragma once

#include "regraft/core/patch.h"

// Moving the bodies of Ifs and Loops about.
namespace regraft::passes {

// Copies one branch of an If into a graph. `values` may give stand-ins for the If's inputs, and gains one for each of
// its outputs.
void copy_branch(Patch& patch, const Node& node, size_t branch, Graph& into, ValueMap& values);
void replace_with_branch(Patch& patch, Node& node, size_t branch);
// Gives a new If an output for each of `old`'s, from their stand-ins in its two branches, and redirects their uses.
void take_over_outputs(Patch& patch, Node& branch, const Node& old, const ValueMap& first, const ValueMap& second);

// Whether `later` reads something that a node between the two computes from `earlier`, so that they cannot be one.
bool is_linked_through_others(const Node& earlier, const Node& later);
// The nodes at every depth, less the constants.
int64_t count_nodes(const Graph& graph);

}  // namespace regraft::passes
