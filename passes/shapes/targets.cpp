// ONNX Runtime turns a Reshape's Concat of constants and one computed size into a constant, with -1 for that size. That
// fails once a 0 beside it copies an empty axis. A Where gives the same target, and the runtime leaves it alone.
//
//   Reshape(x, Concat([0], n, [3]))   =>   Reshape(x, Where([false, true, false], n, [0, 1, 3]))
#include "regraft/core/ops/operands.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/family.h"

namespace regraft::passes {
namespace {

// The runtime reads this spelling of the operand's own size as a 0.
bool picks_size(const Value& part, const Dim& size) {
  const Node* unsqueeze = part.produced_by("Unsqueeze");
  const Node* gather = unsqueeze ? unsqueeze->operand(0)->produced_by("Gather") : nullptr;
  return gather && gather->operand(0)->produced_by("Shape") && known_dim(&part) == size;
}

Outcome select_computed_size(Node& node, Patch& patch) {
  const Node* concat = node.operand(1)->produced_by("Concat");
  if (!concat || !concat->output()->has_one_use() || node.attribute<int64_t>("allowzero") != 0) return declined();
  const Shape from = node.operand(0)->shape().value_or(Shape());
  Ints entries;
  Value* computed = nullptr;
  size_t place = 0;
  for (Value* part : concat->operands()) {
    if (part->constant()) {
      entries.append_range(known_ints(part).value_or(Ints{-1}));
    } else if (entries.size() < from.size() && picks_size(*part, from[entries.size()])) {
      entries.push_back(0);
    } else if (!computed && known_count(part) == 1) {
      computed = part;
      place = entries.size();
      entries.push_back(1);
    } else {
      return declined();
    }
  }
  if (!computed || std::ranges::contains(entries, -1)) return declined();
  bool may_copy_zero = false;
  for (size_t k = 0; k < entries.size(); ++k) {
    may_copy_zero |= entries[k] == 0 && (k >= from.size() || from[k].range().contains(0));
  }
  if (!may_copy_zero) return declined("no 0 in the target copies a size that may be 0");
  Ints is_computed(entries.size());
  is_computed[place] = 1;
  Value* mask = patch.constant(Tensor::from_ints(ElementType::Bool, {std::ssize(entries)}, is_computed));
  patch.replace(concat->output(), patch.add("Where", {mask, computed, patch.list(entries)}));
  return applied();
}

}  // namespace

Pass reshape_targets() {
  return {.name = "reshape-targets",
          .summary = "Keep ONNX Runtime from guessing a Reshape's one computed size beside an axis that may be empty",
          .group = std::string(kCompactGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"select-computed-size", {"Reshape"}, select_computed_size}};
          }};
}

}  // namespace regraft::passes
