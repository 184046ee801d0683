// Runs of ops that only reshape become one node or none.
#include <algorithm>

#include "regraft/core/ops/operands.h"
#include "regraft/passes/shapes/family.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

Value* reshaped_source(const Value* value) {
  return value->producer() && only_reshapes(*value->producer()) ? value->producer()->operand(0) : nullptr;
}

// From the furthest value in the chain that one node can bring to this shape.
Outcome merge_reshapes(Node& node, Patch& patch) {
  const auto& shape = node.output()->shape();
  if (!shape || !only_reshapes(node)) return declined();
  if (node.operand(0)->shape() == shape) {
    patch.replace(node.output(), node.operand(0));
    return applied();
  }
  constexpr size_t kMaxLength = 8;
  Values sources;
  for (Value* source = node.operand(0); (source = reshaped_source(source)) && sources.size() < kMaxLength;) {
    sources.insert(sources.begin(), source);
  }
  for (Value* source : sources) {
    if (Value* merged = reshape_statically(patch, source, *shape)) {
      patch.replace(node.output(), merged);
      return applied();
    }
  }
  return sources.empty() ? declined() : declined("no constant target gives this shape for every size");
}

// Reshape(Reshape(x, a), b) is Reshape(x, b) unless an entry of b is 0, which copies a size of the operand.
Outcome skip_reshape_before_reshape(Node& node, Patch& patch) {
  Value* source = reshaped_source(node.operand(0));
  if (!source) return declined();
  const Node& first = *node.operand(0)->producer();
  if ((first.is("Reshape") || first.is("Flatten")) && may_infer_beside_zero(node)) {
    return declined("a -1 beside a 0 depends on the operand's other sizes");
  }
  bool allow_zero = node.attribute<int64_t>("allowzero") != 0;
  if (!allow_zero) {
    const auto target = known_dims(node.operand(1));
    if (!target) return declined("an entry of the target may be 0");
    const auto& before = node.operand(0)->shape();
    const auto& after = source->shape();
    for (size_t k = 0; k < target->size() && !allow_zero; ++k) {
      const bool copies_alike =
          before && after && k < before->size() && k < after->size() && (*before)[k] == (*after)[k];
      allow_zero = (*target)[k].range().contains(0) && !copies_alike;
    }
    if (allow_zero && node.output()->shape() != target) return declined("an entry of the target may be 0");
  }
  patch.replace(node.output(), patch.add("Reshape", {source, node.operand(1)}, {{"allowzero", int64_t{allow_zero}}}));
  return applied();
}

}  // namespace

Pass reshape_chains() {
  return {.name = "reshape-chains",
          .summary = "Merge consecutive Reshapes, Flattens, Squeezes and Unsqueezes",
          .after = {"transpose-chains", "shape-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{
                {"merge-reshapes", {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}, merge_reshapes},
                {"skip-reshape-before-reshape", {"Reshape"}, skip_reshape_before_reshape}};
          }};
}

}  // namespace regraft::passes
