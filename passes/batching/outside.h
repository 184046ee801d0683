#pragma once

#include <unordered_map>

#include "regraft/passes/batching/footprint.h"
#include "regraft/passes/batching/table.h"

namespace regraft::passes {

// Whether a body value is a constant, an invariant parameter, or dequantized from such.
bool is_invariant(const Value& value);
// Whether the node multiplies by weights, or looks up in a table, that every trip shares.
bool is_projection(const Node& node);
// Erases the body's pure nodes that nothing uses, so that use lists tell the truth in the middle of a patch.
void erase_unused(Graph& body, Patch& patch);

// The values of a loop's body, rebuilt outside it for all trips at once. What is built but never used goes away with
// the commit. Slices must have been trimmed before they are asked for.
class Outside {
 public:
  // `runs` promises at least one trip.
  Outside(Node& loop, Patch& patch, bool runs) : loop_(loop), builder_(patch, runs), footprint_(loop) {}

  const StepBuilder& builder() const { return builder_; }
  const Footprint& footprint() const { return footprint_; }

  // Whether the value is invariant, is a slice or the trip number, or has been rebuilt or defined.
  bool has(const Value& value) const;
  Steps steps_of(Value* value);
  void define(const Value* value, const Steps& steps) { known_[value] = steps; }
  // Rebuilds a node whose operands are all here. Throws an Error that says why not.
  void rebuild(const Node& node);

  // What a stack, concat or last port gives, if its result is here.
  Value* output_of(const Port& port);
  // A body value that stands for the steps.
  Value* inside(const Steps& steps);

 private:
  void check_growth(const Node& node, std::span<const Steps> operands) const;

  Node& loop_;
  StepBuilder builder_;
  Footprint footprint_;
  std::unordered_map<const Value*, Steps> known_;
};

}  // namespace regraft::passes
