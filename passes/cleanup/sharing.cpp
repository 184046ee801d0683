// Equal things are kept once: constants, and pure nodes.
#include <algorithm>

#include "regraft/core/hash.h"
#include "regraft/core/op.h"
#include "regraft/core/tensor_table.h"
#include "regraft/passes/cleanup/family.h"
#include "regraft/patterns/diff.h"

namespace regraft::passes {
namespace {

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
    const auto is_another = [&](const Node* other) {
      return !other->is_erased() && (&other->graph() != &node.graph() || *other->output()->constant() != tensor);
    };
    std::optional<Node*>& first = firsts_.place(tensor, is_another, hash_of(node.graph()));
    Node* twin = first && *first != &node && !(*first)->is_erased() ? *first : nullptr;
    if (!twin || node.position() < twin->position()) first = &node;
    return twin ? merge(*twin, node, patch) : declined();
  }

 private:
  TensorTable<Node*> firsts_;
};

// Two bodies each need a Constant of their own, but a writer stores shared bytes once.
class ShareEqualWeights {
 public:
  Outcome operator()(Node& node, Patch& patch) {
    constexpr size_t kWorthSharing = 1024;
    const Tensor& tensor = *node.output()->constant();
    if (tensor.byte_size() < kWorthSharing) return declined();
    std::optional<Tensor>& first = firsts_.place(tensor, [&](const Tensor& other) { return other != tensor; });
    if (!first) {
      // A copy here would keep a computed weight alive after a fold has replaced it.
      if (tensor.file_range() || node.graph().owner() || feeds_a_body(node)) first = tensor;
      return declined();
    }
    if (first->storage() == tensor.storage()) return declined();
    patch.replace(node.output(), patch.constant(*first));
    return applied();
  }

 private:
  static bool feeds_a_body(const Node& node) { return std::ranges::any_of(node.output()->uses(), &Use::port); }

  TensorTable<Tensor> firsts_;
};

Values inputs_of(const Node& node) {
  Values inputs;
  for (const Use* use : node.inputs()) inputs.push_back(use->value());
  const OpDefinition* definition = find_op(node.op());
  if (definition && definition->is_commutative) std::ranges::sort(inputs, {}, &Value::serial);
  return inputs;
}

bool are_twins(const Node& node, const Node& other) {
  return &other != &node && other.op() == node.op() && !other.is_erased() && &other.graph() == &node.graph() &&
         other.outputs().size() == node.outputs().size() && other.attributes() == node.attributes() &&
         inputs_of(other) == inputs_of(node) && (node.bodies().empty() || same_bodies(node, other));
}

// Loops on the same values mostly differ by this. Like equality, it ignores the order of nodes.
size_t hash_of_bodies(const Node& node) {
  size_t hash = 0;
  for (const auto& body : node.bodies()) {
    for (const Node& inner : body->nodes()) {
      if (!inner.is("Constant")) hash += hash_combine(std::hash<Name>{}(inner.op()), inner.attributes().hash());
    }
  }
  return hash;
}

// A node is merged with one that the sweep has met.
class MergeEqualNodes {
 public:
  Outcome operator()(Node& node, Patch& patch) {
    if (node.is("Constant")) return declined();
    is_met_[node] = true;
    const Value* input = little_used_input(node);
    Node* twin = input ? twin_among_users(node, *input) : twin_by_hash(node);
    if (twin && !is_pure(node)) return declined("it has a twin, but the two may give different results");
    return twin ? merge(*twin, node, patch) : declined();
  }

 private:
  // Most nodes have one, and so need no place in the table.
  static const Value* little_used_input(const Node& node) {
    constexpr size_t kFewUses = 8;
    for (const Use* use : node.inputs()) {
      if (use->value() && use->value()->uses().size() <= kFewUses) return use->value();
    }
    return nullptr;
  }

  Node* twin_among_users(const Node& node, const Value& input) const {
    for (const Use& use : input.uses()) {
      if (use.user() && is_met_.get(*use.user()) && are_twins(node, *use.user())) return use.user();
    }
    return nullptr;
  }

  // The nodes in the table may have changed since they were entered.
  Node* twin_by_hash(Node& node) {
    size_t hash = hash_combine(std::hash<Name>{}(node.op()) + hash_of(node.graph()), node.attributes().hash());
    for (const Value* input : inputs_of(node)) hash = hash_combine(hash, input ? input->serial() : 0);
    for (hash += hash_of_bodies(node);; hash = hash_combine(hash, 0)) {
      Node*& entered = by_hash_[hash];
      if (!entered || entered->is_erased()) entered = &node;
      if (entered == &node) return nullptr;
      if (are_twins(node, *entered))
        return node.position() < entered->position() ? std::exchange(entered, &node) : entered;
    }
  }

  BySerial<Node, bool> is_met_;
  FlatMap<size_t, Node*> by_hash_;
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
