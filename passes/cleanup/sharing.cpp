// Equal things are kept once: constants, and pure nodes.
#include <algorithm>
#include <unordered_map>

#include "regraft/core/hash.h"
#include "regraft/core/op.h"
#include "regraft/passes/cleanup/family.h"
#include "regraft/patterns/diff.h"

namespace regraft::passes {
namespace {

// The nodes that a sweep has met, by hash. They may have changed since, so each is checked when it is found.
class Seen {
 public:
  template <class Matches>
  Node* find(size_t hash, const Node& node, Matches matches) {
    std::vector<Node*>& peers = nodes_[hash];
    std::erase_if(peers, [](const Node* peer) { return peer->is_erased(); });
    for (Node* other : peers) {
      if (other != &node && matches(*other)) return other;
    }
    return nullptr;
  }

  void remember(size_t hash, Node& node) {
    std::vector<Node*>& peers = nodes_[hash];
    if (!std::ranges::contains(peers, &node)) peers.push_back(&node);
  }

 private:
  std::unordered_map<size_t, std::vector<Node*>> nodes_;
};

// Many constants may have one sample, as pruned weights do. Those that then prove to differ get a digest of all their
// bytes, so that they are not read again for each pair.
class Comparer {
 public:
  bool equal(const Node& a, const Tensor& of_a, const Node& b, const Tensor& of_b) {
    if (of_a.type() == ElementType::String || of_b.type() == ElementType::String) return of_a == of_b;
    if (!digests_.contains(&a) && !digests_.contains(&b) && of_a == of_b) return true;
    return digest(a, of_a) == digest(b, of_b) && of_a == of_b;
  }

 private:
  size_t digest(const Node& node, const Tensor& tensor) {
    const auto [entry, is_new] = digests_.try_emplace(&node);
    if (!is_new) return entry->second;
    constexpr size_t kChunk = 1 << 18;
    const Tensor stored = tensor.is_deferred() ? tensor.materialized() : tensor;
    std::string chunk;
    for (size_t offset = 0; offset < stored.byte_size(); offset += kChunk) {
      chunk.resize(std::min(kChunk, stored.byte_size() - offset));
      stored.read_part(offset, std::as_writable_bytes(std::span(chunk)));
      entry->second = hash_combine(entry->second, std::hash<std::string>{}(chunk));
    }
    return entry->second;
  }

  std::unordered_map<const Node*, size_t> digests_;
};

size_t hash_of(const Graph& graph) { return std::hash<const void*>{}(&graph); }

// The earlier one stays, whichever was met first.
Outcome merge(Node& a, Node& b, Patch& patch) {
  const auto [kept, dropped] = a.position() < b.position() ? std::pair(&a, &b) : std::pair(&b, &a);
  for (size_t k = 0; k < kept->outputs().size(); ++k) patch.replace(dropped->output(k), kept->output(k));
  patch.erase(*dropped);
  return applied();
}

class MergeEqualConstants {
 public:
  Outcome operator()(Node& node, Patch& patch) {
    const Tensor& tensor = *node.output()->constant();
    const size_t hash = hash_combine(tensor.hash(), hash_of(node.graph()));
    Node* twin = seen_.find(hash, node, [&](const Node& other) {
      return &other.graph() == &node.graph() && comparer_.equal(other, *other.output()->constant(), node, tensor);
    });
    if (!twin || node.position() < twin->position()) seen_.remember(hash, node);
    return twin ? merge(*twin, node, patch) : declined();
  }

 private:
  Seen seen_;
  Comparer comparer_;
};

// Two bodies each need a Constant of their own, but a writer stores shared bytes once.
class ShareEqualWeights {
 public:
  Outcome operator()(Node& node, Patch& patch) {
    constexpr size_t kWorthSharing = 1024;
    const Tensor& tensor = *node.output()->constant();
    if (tensor.byte_size() < kWorthSharing) return declined();
    std::vector<Weight>& peers = first_seen_[tensor.hash()];
    const auto twin = std::ranges::find_if(
        peers, [&](const Weight& peer) { return comparer_.equal(*peer.node, peer.tensor, node, tensor); });
    if (twin == peers.end()) {
      // A copy here would keep a computed weight alive after a fold has replaced it.
      if (tensor.file_range() || node.graph().owner() || feeds_a_body(node)) peers.push_back({&node, tensor});
      return declined();
    }
    if (twin->tensor.storage() == tensor.storage()) return declined();
    patch.replace(node.output(), patch.constant(twin->tensor));
    return applied();
  }

 private:
  struct Weight {
    const Node* node;
    Tensor tensor;
  };

  static bool feeds_a_body(const Node& node) { return std::ranges::any_of(node.output()->uses(), &Use::port); }

  std::unordered_map<size_t, std::vector<Weight>> first_seen_;
  Comparer comparer_;
};

Values inputs_of(const Node& node) {
  Values inputs;
  for (const Use* use : node.inputs()) inputs.push_back(use->value());
  const OpDefinition* definition = find_op(node.op());
  if (definition && definition->is_commutative) std::ranges::sort(inputs, {}, &Value::serial);
  return inputs;
}

class MergeEqualNodes {
 public:
  Outcome operator()(Node& node, Patch& patch) {
    if (node.is("Constant")) return declined();
    const Values inputs = inputs_of(node);
    size_t hash = hash_combine(std::hash<Name>{}(node.op()) + hash_of(node.graph()), node.attributes().hash());
    for (const Value* input : inputs) hash = hash_combine(hash, input ? input->serial() : 0);
    Node* twin = seen_.find(hash, node, [&](const Node& other) {
      return &other.graph() == &node.graph() && other.op() == node.op() &&
             other.outputs().size() == node.outputs().size() && other.attributes() == node.attributes() &&
             inputs_of(other) == inputs && (node.bodies().empty() || same_bodies(node, other));
    });
    if (twin && !is_pure(node)) return declined("it has a twin, but the two may give different results");
    if (!twin || node.position() < twin->position()) seen_.remember(hash, node);
    return twin ? merge(*twin, node, patch) : declined();
  }

 private:
  Seen seen_;
};

}  // namespace

Pass equal_constants() {
  return {.name = "equal-constants",
          .summary = "Keep one of each set of constants that are equal bit for bit",
          .after = {"dead-code"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"merge-equal-constants", {"Constant"}, MergeEqualConstants()},
                                        {"share-equal-weights", {"Constant"}, ShareEqualWeights()}};
          }};
}

Pass common_subexpressions() {
  return {.name = "common-subexpressions",
          .summary = "Compute equal pure nodes once",
          .after = {"equal-constants"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"merge-equal-nodes", {}, MergeEqualNodes()}};
          }};
}

}  // namespace regraft::passes
