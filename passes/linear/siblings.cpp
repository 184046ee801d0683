// Layers that read one value become one wider layer and a Split.
//
//   MatMul(x, wq) + bq, MatMul(x, wk) + bk, MatMul(x, wv) + bv   =>   Split(MatMul(x, wq|wk|wv) + bq|bk|bv)
//
// The Split copies the result, so the merge must save other nodes, and the copy must be cheap.
#include <algorithm>
#include <unordered_set>

#include "regraft/core/deferred.h"
#include "regraft/passes/linear/above_split.h"
#include "regraft/passes/linear/copies.h"
#include "regraft/passes/linear/family.h"
#include "regraft/passes/linear/idioms.h"
#include "regraft/passes/linear/layer.h"
#include "regraft/passes/linear/twins.h"
#include "regraft/passes/linear/unpacking.h"

namespace regraft::passes {

using namespace linear;

namespace {

struct Sibling {
  Layer layer;
  // The layer, or the Add of its bias.
  Node* last;
  std::optional<Tensor> bias;
};

std::optional<Sibling> as_sibling(Node& node) {
  const auto layer = Layer::of(node);
  if (!layer || layer->groups() != 1 || !node.output()->is_used()) return std::nullopt;
  if (const auto add = layer->bias_add(); add && node.output()->has_one_use()) {
    return Sibling{*layer, add->first, add->first->operand(add->second)->constant()->reshaped({layer->outputs()})};
  }
  if (!node.operand(2)) return Sibling{*layer, &node};
  const Tensor* bias = node.operand(2)->constant();
  if (!bias || bias->rank() == 0 || bias->count() != layer->outputs() || bias->shape().back() != bias->count()) {
    return std::nullopt;
  }
  return Sibling{*layer, &node, bias->reshaped({bias->count()})};
}

bool differ_only_in_width(const Layer& a, const Layer& b) {
  if (a.node().attributes() != b.node().attributes() || a.weights().rank() != b.weights().rank()) return false;
  Ints shape = a.weights().shape();
  shape[a.weights_output_axis()] = b.outputs();
  return shape == b.weights().shape();
}

Values results_of(const std::vector<Sibling>& siblings) {
  Values results;
  for (const Sibling& sibling : siblings) results.push_back(sibling.last->output());
  return results;
}

// A scale or a shift goes into the weights first, which shows what comes after it.
bool awaits_fold(const Sibling& sibling) {
  const Node* reader = element_reader(*sibling.last->output());
  return reader && reader->is("BatchNormalization");
}

bool saves_nodes(const std::vector<Sibling>& siblings) {
  const auto has_add = [](const Sibling& sibling) { return sibling.last->is("Add"); };
  if (siblings.size() > 2 || std::ranges::all_of(siblings, has_add)) return true;
  return are_one_activation(like_readers(results_of(siblings)));
}

// Measured in ONNX Runtime on the CPU. Open sizes count as 1.
bool split_is_cheap(const std::vector<Sibling>& siblings) {
  const Layer& layer = siblings[0].layer;
  const Shape shape = layer.node().output()->shape().value_or(Shape());
  double elements = 0;
  for (const Sibling& sibling : siblings) elements += static_cast<double>(sibling.layer.outputs());
  bool is_fixed = !shape.empty();
  for (int64_t axis = -std::ssize(shape); axis < 0; ++axis) {
    if (axis == layer.output_axis()) continue;
    elements *= static_cast<double>(shape.end()[axis].constant().value_or(1));
    is_fixed &= axis < layer.output_axis() || shape.end()[axis].constant().has_value();
  }
  constexpr double kFitsInCache = 1 << 19;
  if (elements > kFitsInCache) return false;
  if (layer.weights().rank() != 4) return true;
  // Images are kept in blocks of channels, and are reordered on both sides of a Split.
  constexpr int64_t kLongSum = 512;
  constexpr double kFew = 1 << 14;
  return layer.weights().count() / layer.outputs() >= kLongSum || (is_fixed && elements <= kFew);
}

void merge(const std::vector<Sibling>& siblings, Patch& patch) {
  const Layer& first = siblings[0].layer;
  const Node& node = first.node();
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  Ints sizes;
  for (const auto& [layer, last, bias] : siblings) {
    weights.push_back(layer.weights());
    sizes.push_back(layer.outputs());
    biases.push_back(bias ? *bias : TensorBuffer(layer.weights().type(), {layer.outputs()}).finish());
  }
  const bool has_bias = std::ranges::any_of(siblings, [](const Sibling& sibling) { return sibling.bias.has_value(); });
  Value* bias = has_bias ? patch.constant(concatenated(biases, 0)) : nullptr;
  Value* joined = patch.constant(concatenated(weights, first.weights_output_axis()));
  const bool needs_add = bias && node.is("MatMul");
  Value* whole = patch.add(node.op(), {node.operand(0), joined, needs_add ? nullptr : bias}, node.attributes());
  whole->producer()->name = node.name;
  if (needs_add) whole = patch.add("Add", {whole, bias});
  const int64_t axis = first.output_axis() + static_cast<int64_t>(whole->rank().value_or(0));
  const Node& split = patch.add_node("Split", {whole, patch.list(sizes)}, {{"axis", axis}}, sizes.size());
  for (size_t k = 0; k < sizes.size(); ++k) patch.replace(siblings[k].last->output(), split.output(k));
}

class MergeSiblings {
 public:
  explicit MergeSiblings(const PassOptions& options) : copies_(options.fold_limit) {}

  Outcome operator()(Node& node, Patch& patch) {
    const auto own = node.operand(0)->has_one_use() ? std::nullopt : as_sibling(node);
    if (!own || weighed_.contains(&node)) return declined();
    if (!copies_.allows_rewriting(*node.operand(1))) return declined("the weights are shared");
    std::vector<Sibling> siblings = siblings_of(own->layer);
    if (siblings.size() < 2) return declined();
    note_if_many(siblings, *own);
    if (std::ranges::any_of(siblings, awaits_fold)) return declined("a BatchNormalization follows one of them");
    if (!are_one_activation(like_readers(results_of(siblings))) &&
        std::erase_if(siblings, [](const Sibling& sibling) { return has_fused_reader(*sibling.last); }) > 0 &&
        (siblings.size() < 2 || has_fused_reader(*own->last))) {
      return declined("runtimes fuse one of them with what follows it");
    }
    if (!saves_nodes(siblings)) return declined("a Split would take the place of the one node saved");
    if (!split_is_cheap(siblings)) return declined("the Split would cost more time than the merge saves");
    merge(siblings, patch);
    return applied();
  }

 private:
  // Each of them would come to the same answer, but for one that a runtime fuses, which speaks only for its like.
  void note_if_many(const std::vector<Sibling>& siblings, const Sibling& own) {
    constexpr size_t kMany = 64;
    if (siblings.size() < kMany) return;
    for (const Sibling& sibling : siblings) {
      if (has_fused_reader(*sibling.last) == has_fused_reader(*own.last)) weighed_.insert(&sibling.layer.node());
    }
  }

  // Itself among them, in the graph's order.
  std::vector<Sibling> siblings_of(const Layer& layer) {
    std::vector<Sibling> siblings;
    for (const Use& use : layer.node().operand(0)->uses()) {
      Node* user = use.user();
      if (!user || user->op() != layer.node().op() || user->inputs()[0] != &use) continue;
      const auto sibling = as_sibling(*user);
      if (sibling && differ_only_in_width(layer, sibling->layer) && copies_.allows_rewriting(*user->operand(1))) {
        siblings.push_back(*sibling);
      }
    }
    std::ranges::sort(siblings, {}, [](const Sibling& sibling) { return sibling.layer.node().position(); });
    return siblings;
  }

  CopyBudget copies_;
  std::unordered_set<const Node*> weighed_;
};

}  // namespace

Pass sibling_layers() {
  return {.name = "sibling-layers",
          .summary = "Merge MatMuls, Gemms and Convs that read one value, and what they all do next",
          .group = std::string(kWeightsGroup),
          .after = {"channel-affine"},
          .rewrites = [](const PassOptions& options) {
            return std::vector<Rewrite>{
                {"merge-sibling-layers", {"MatMul", "Gemm", "Conv", "ConvTranspose"}, MergeSiblings(options)},
                {"activate-before-split", {"Split"}, activate_before_split},
                {"reshape-before-split", {"Split"}, reshape_before_split},
                {"transpose-before-split", {"Split"}, transpose_before_split},
                {"join-twin-parts", {"Split"}, join_twin_parts},
                {"unpack-by-split", {"Reshape"}, unpack_by_split}};
          }};
}

}  // namespace regraft::passes
