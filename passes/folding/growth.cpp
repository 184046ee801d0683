#include "regraft/passes/folding/growth.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "regraft/core/op.h"

namespace regraft::passes {
namespace {

struct Census {
  size_t constant_bytes = 0;
  // Of each value that is computed from constants alone and is used by something that is not.
  std::vector<size_t> pending_sizes;
};

Census take_census(const Graph& root) {
  Census census;
  std::unordered_set<const void*> stored;
  std::unordered_set<const Node*> foldable;
  const auto is_known = [&](const Use* use) {
    return !use->value() || use->value()->constant() || foldable.contains(use->value()->producer());
  };
  for_each_node(root, [&](const Node& node) {
    if (node.is("Constant")) {
      const Tensor& tensor = *node.output()->constant();
      if (stored.insert(tensor.storage()).second) census.constant_bytes += tensor.byte_size();
    } else if (std::ranges::all_of(node.inputs(), is_known) && is_foldable_op(node)) {
      foldable.insert(&node);
    }
  });
  for_each_node(root, [&](const Node& node) {
    if (!foldable.contains(&node)) return;
    for (const Value* output : node.outputs()) {
      if (std::ranges::all_of(output->uses(), [&](const Use& use) { return foldable.contains(use.user()); })) continue;
      census.pending_sizes.push_back(stored_bytes(*output).value_or(0));
    }
  });
  return census;
}

}  // namespace

std::optional<size_t> stored_bytes(const Value& value) {
  const auto shape = value.type().fixed_shape();
  if (!shape || bit_width(value.element_type()) == 0) return std::nullopt;
  double bits = bit_width(value.element_type());
  for (const int64_t size : *shape) bits *= static_cast<double>(size);
  return static_cast<size_t>(std::min(bits / 8, 0x1p60));
}

// Quantized weights stay quantized, small ones too: runtimes fuse the DequantizeLinear into integer kernels.
bool is_foldable_op(const Node& node) { return !node.is("Constant") && !node.is("DequantizeLinear") && is_pure(node); }

size_t default_fold_limit(const Graph& graph) {
  if (graph.owner()) return default_fold_limit(graph.owner()->graph());
  // About what a node and its operands take up in a file, so a fold of this size is free.
  constexpr size_t kFree = 128;
  constexpr size_t kSmallModel = 8 << 10;
  constexpr size_t kLargeModel = 1 << 20;
  const Census census = take_census(graph);
  size_t limit = std::clamp(std::bit_floor(census.constant_bytes / 64), kSmallModel, kLargeModel);
  // Many folds that each fit must not add up to a much larger model either.
  const auto total_within = [&](size_t largest) {
    size_t total = 0;
    for (const size_t size : census.pending_sizes) total += size > kFree && size <= largest ? size : 0;
    return total;
  };
  while (limit > kFree && total_within(limit) > kSmallModel + census.constant_bytes / 4) limit /= 2;
  return limit;
}

}  // namespace regraft::passes
