// All of a graph's shape arithmetic is made anew from its symbolic values, if that takes fewer nodes. Layers share
// their pieces, so no one result pays for its own rebuilding, and the choice has to be made for the whole.
#include <unordered_set>

#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/family.h"
#include "regraft/passes/shapes/sizes.h"

namespace regraft::passes {
namespace {

using Nodes = std::unordered_set<const Node*>;

bool measures(const Node* node) { return node && (node->is("Shape") || node->is("Size")); }
bool is_only_measured(const Value& value) {
  return value.producer() && std::ranges::all_of(value.uses(), measures, &Use::user);
}

bool computes_sizes(const Node* node) {
  return node && node->outputs().size() == 1 && holds_sizes(*node->output()) && !node->is("Constant") &&
         node->bodies().empty();
}

// The nodes that run only so that this tensor can be measured, a few steps back.
size_t nodes_behind(const Value& tensor, int steps) {
  const Node* node = tensor.producer();
  if (!node || node->is("Constant") || node->outputs().size() > 1 || steps == 0) return 0;
  size_t count = 1;
  for (const Value* operand : node->operands()) {
    if (operand && !holds_sizes(*operand) && operand->has_one_use()) count += nodes_behind(*operand, steps - 1);
  }
  return count;
}

// The size arithmetic behind these values. Work on a tensor that is made only to be measured counts double.
size_t cost_of_sizes(Values pending) {
  constexpr int kMaxSteps = 4;
  Nodes seen;
  size_t cost = 0;
  while (!pending.empty()) {
    const Node* node = pending.back() ? pending.back()->producer() : nullptr;
    pending.pop_back();
    if (!computes_sizes(node) || !seen.insert(node).second) continue;
    ++cost;
    if (!measures(node)) {
      pending.append_range(node->operands());
    } else if (is_only_measured(*node->operand(0)) && seen.insert(node->operand(0)->producer()).second) {
      cost += 2 * nodes_behind(*node->operand(0), kMaxSteps);
    }
  }
  return cost;
}

// Null if the value is best left as it is.
Value* rebuilt(SizeBuilder& builder, Value* value) {
  if (to_ints(*value->facts.contents) || !builder.can_build(*value->facts.contents)) return nullptr;
  const int before = builder.nodes_made();
  Value* result = builder.equal_of(*value);
  const auto made = static_cast<size_t>(builder.nodes_made() - before);
  return made <= 1 || made <= cost_of_sizes({value}) ? result : nullptr;
}

class RebuildSizes {
 public:
  // It waits for the last node, by when the sweep has worked out what it can.
  Outcome operator()(Node& last, Patch& patch) {
    if (last.next() || !visited_.insert(&last.graph()).second) return declined();
    std::vector<Node*> arithmetic;
    for (Node& node : last.graph().nodes()) {
      if (computes_sizes(&node)) arithmetic.push_back(&node);
    }
    if (arithmetic.empty()) return declined();
    const Nodes members(arithmetic.begin(), arithmetic.end());

    // A result reads only what stood before it, so no cycle can come of this.
    SizeBuilder builder(patch, last.graph());
    Values before;
    Values after;
    for (const Node* node : arithmetic) {
      Value* value = node->output();
      if (measures(node) && node->operand(0)->producer()) {
        Value* tensor = node->operand(0);
        if (!is_only_measured(*tensor) || !builder.can_build(*value->facts.contents)) builder.measure(tensor);
      }
      if (std::ranges::all_of(value->uses(), [&](const Use& use) { return members.contains(use.user()); })) continue;
      Value* replacement = rebuilt(builder, value);
      if (!replacement) builder.offer(value);
      before.push_back(value);
      after.push_back(replacement ? replacement : value);
    }
    if (cost_of_sizes(after) >= cost_of_sizes(before)) return declined("the shape arithmetic would be no shorter");
    for (size_t k = 0; k < before.size(); ++k) patch.replace(before[k], after[k]);
    return applied();
  }

 private:
  std::unordered_set<const Graph*> visited_;
};

}  // namespace

Pass shape_arithmetic() {
  return {.name = "shape-arithmetic",
          .summary = "Compute the sizes that a graph needs at run time once, in the fewest nodes",
          .after = {"shape-folding"},
          .rewrites = [](const PassOptions&) { return std::vector<Rewrite>{{"rebuild-sizes", {}, RebuildSizes()}}; }};
}

}  // namespace regraft::passes
