#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "regraft/core/error.h"
#include "regraft/core/evaluate.h"
#include "regraft/passes/folding/family.h"
#include "regraft/passes/folding/growth.h"

namespace regraft::passes {
namespace {

// Tensors that are too large to look through count as finite.
bool has_infinite_f16(const Data& data) {
  constexpr int64_t kMaxCount = 1 << 16;
  const auto* tensor = std::get_if<Tensor>(&data);
  return tensor && tensor->type() == ElementType::F16 && tensor->count() <= kMaxCount &&
         std::ranges::any_of(tensor->to_doubles(), [](double value) { return std::isinf(value); });
}

// A runtime that lacks f16 kernels computes a whole chain in f32, where the value is finite.
bool overflows_f16(const Node& node, std::span<const Data> inputs, std::span<const Data> results) {
  return node.operand(0) && node.operand(0)->element_type() == ElementType::F16 &&
         std::ranges::any_of(results, has_infinite_f16) && std::ranges::none_of(inputs, has_infinite_f16);
}

// A node with everything that it is computed from, back to constants. Those in between were too large to keep, or are
// not tensors; the node's own results may be neither.
class Cone {
 public:
  explicit Cone(Node& tip) : nodes_{&tip} {
    for (size_t next = 0; next < nodes_.size(); ++next) {
      for (const Use* use : nodes_[next]->inputs()) {
        Value* value = use->value();
        if (!value) continue;
        if (value->constant()) {
          if (!std::ranges::contains(leaves_, value)) leaves_.push_back(value);
        } else if (!std::ranges::contains(nodes_, value->producer())) {
          require(value->producer(), "it no longer depends on constants alone");
          nodes_.push_back(value->producer());
        }
      }
    }
    std::ranges::sort(nodes_, {}, &Node::position);
  }

  size_t leaf_bytes() const {
    size_t bytes = 0;
    for (const Value* leaf : leaves_) bytes += leaf->constant()->byte_size();
    return bytes;
  }

  // The bytes of the constants that nothing needs once the tip is folded.
  size_t freed_bytes() const {
    std::unordered_set<const Node*> dying{nodes_.back()};
    const auto dies = [&](const Value* value) {
      return std::ranges::all_of(value->uses(), [&](const Use& use) { return dying.contains(use.user()); });
    };
    for (size_t k = nodes_.size() - 1; k-- > 0;) {
      if (std::ranges::all_of(nodes_[k]->outputs(), dies)) dying.insert(nodes_[k]);
    }
    size_t bytes = 0;
    for (const Value* leaf : leaves_) bytes += dies(leaf) ? leaf->constant()->byte_size() : 0;
    return bytes;
  }

  std::vector<Data> evaluate(Budget& budget) const {
    std::unordered_map<const Value*, Data> known{{nullptr, {}}};
    for (const Value* leaf : leaves_) known[leaf] = *leaf->constant();
    std::vector<Data> results;
    for (const Node* node : nodes_) {
      std::vector<Data> inputs;
      for (const Use* use : node->inputs()) inputs.push_back(known.at(use->value()));
      results = regraft::evaluate(*node, inputs, budget);
      require(!overflows_f16(*node, inputs, results), "runtimes disagree on an overflow of f16");
      for (size_t k = 0; k < results.size(); ++k) known[node->output(k)] = results[k];
    }
    return results;
  }

 private:
  std::vector<Node*> nodes_;
  Values leaves_;
};

class FoldConstants {
 public:
  explicit FoldConstants(std::optional<size_t> limit) : limit_(limit) {}

  Outcome operator()(Node& node, Patch& patch) {
    // Long chains of unfolded nodes would be walked again at each link.
    constexpr int kMaxDepth = 32;
    int depth = 0;
    for (const Use* use : node.inputs()) {
      if (!use->value() || use->value()->constant()) continue;
      const auto found = kept_at_depth_.find(use->value()->producer());
      if (found == kept_at_depth_.end()) return declined();
      depth = std::max(depth, found->second + 1);
    }
    if (depth > kMaxDepth || !is_foldable_op(node)) return declined();
    Outcome outcome = fold(node, patch);
    if (!outcome.is_applied()) kept_at_depth_[&node] = depth;
    return outcome;
  }

 private:
  Outcome fold(Node& node, Patch& patch) {
    const Cone cone(node);
    const size_t freed = cone.freed_bytes();
    const auto too_large = [&](size_t bytes) { return bytes > freed && bytes - freed > limit(node.graph()); };
    const auto refusal = [&](size_t bytes) {
      return declined(str("the model would grow by {} bytes, and the limit is {}", bytes - freed, *limit_));
    };
    size_t bytes = 0;
    for (const Value* output : node.outputs()) {
      if (!output->is_used()) continue;
      if (output->type().item) return declined("only tensors can be constants");
      bytes += stored_bytes(*output).value_or(0);
    }
    if (too_large(bytes)) return refusal(bytes);

    // Room for passing values, and time in line with the data that the model holds anyway.
    constexpr size_t kScratchBytes = 16 << 20;
    constexpr int64_t kWork = 50'000'000;
    const size_t data = std::max(cone.leaf_bytes(), bytes);
    Budget budget{.bytes = kScratchBytes + 2 * data + std::min<size_t>(limit_.value_or(0), size_t{1} << 40),
                  .work = kWork + 16 * static_cast<int64_t>(data),
                  .portable_only = true};
    const std::vector<Data> results = cone.evaluate(budget);
    bytes = 0;
    for (size_t k = 0; k < results.size(); ++k) {
      if (!node.output(k)->is_used()) continue;
      const auto* tensor = std::get_if<Tensor>(&results[k]);
      if (!tensor) return declined("only tensors can be constants");
      bytes += tensor->byte_size();
      patch.replace(node.output(k), patch.constant(*tensor));
    }
    return too_large(bytes) ? refusal(bytes) : applied();
  }

  size_t limit(const Graph& graph) {
    if (!limit_) limit_ = default_fold_limit(graph);
    return *limit_;
  }

  std::optional<size_t> limit_;
  // Nodes that are computed from constants alone but stay, with the length of the longest such chain behind each.
  std::unordered_map<const Node*, int> kept_at_depth_;
};

}  // namespace

Pass constant_folding() {
  return {.name = "constant-folding",
          .summary = "Compute what depends only on constants, within the fold limit",
          .after = {"common-subexpressions"},
          .rewrites = [](const PassOptions& options) {
            return std::vector<Rewrite>{{"fold-constants", {}, FoldConstants(options.fold_limit)}};
          }};
}

}  // namespace regraft::passes
