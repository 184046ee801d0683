// Constant scales and shifts disappear into the weights around them.
#include <algorithm>
#include <cmath>

#include "regraft/passes/linear/family.h"
#include "regraft/passes/linear/folds.h"
#include "regraft/passes/linear/idioms.h"

namespace regraft::passes {

using namespace linear;

namespace {

// For a factor that no weights could take. It cannot be 0, since a runtime may then skip the term, and its NaN with it.
bool fold_into_alpha(Node& node, const AffineNode& folded, Patch& patch) {
  const Affine& affine = folded.affine;
  if (!affine.is_uniform() || affine.has_shift() || node.output()->element_type() != ElementType::F32 ||
      std::abs(std::log10(affine.largest_scale())) > 6) {
    return false;
  }
  Value* data = node.operand(folded.operand);
  const bool is_after = data->produced_by("Gemm") && data->has_one_use();
  const Node* gemm = is_after ? data->producer() : only_reader(*node.output());
  if (!gemm || !gemm->is("Gemm") || gemm->operand(2) == node.output()) return false;
  if (gemm->operand(1)->produced_by("DequantizeLinear")) return false;
  Attributes attributes = gemm->attributes();
  const auto scale = [&](const char* name) {
    attributes.set(name, static_cast<float>(gemm->attribute<float>(name) * affine.scale(0)));
  };
  scale("alpha");
  if (is_after && gemm->operand(2)) scale("beta");
  Values operands = gemm->operands();
  std::ranges::replace(operands, node.output(), data);
  patch.replace(is_after ? node.output() : gemm->output(), patch.add("Gemm", operands, attributes));
  return true;
}

class FoldAffine {
 public:
  enum class Scope { AllButNorms, Norms };

  FoldAffine(const PassOptions& options, Scope scope) : copies_(options.fold_limit), scope_(scope) {}

  Outcome operator()(Node& node, Patch& patch) {
    if (is_norm_affine(node) != (scope_ == Scope::Norms)) {
      return scope_ == Scope::Norms ? declined() : declined("runtimes fuse it with the rest of its norm");
    }
    if (is_activation_factor(node)) return declined("runtimes fuse it with the rest of its activation");
    const auto folded = as_affine(node);
    if (!folded || folded->affine == Affine()) return declined();
    if (!std::isfinite(folded->affine.largest_scale() + folded->affine.largest_shift())) {
      return declined("the constant is not finite");
    }
    Edits edits(copies_);
    if (!plan_fold_backward(node, *folded, edits) && !plan_fold_forward(node, *folded, edits)) {
      return fold_into_alpha(node, *folded, patch) ? applied() : declined(edits.refusal());
    }
    edits.apply(node, folded->operand, patch);
    return applied();
  }

 private:
  CopyBudget copies_;
  Scope scope_;
};

}  // namespace

Pass channel_affine() {
  return {.name = "channel-affine",
          .summary = "Fold BatchNormalization, and constant scales and shifts, into the weights before or after them",
          .group = std::string(kWeightsGroup),
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions& options) {
            const FoldAffine fold(options, FoldAffine::Scope::AllButNorms);
            return std::vector<Rewrite>{{"fold-batch-norm", {"BatchNormalization"}, fold},
                                        {"fold-channel-arithmetic", {"Mul", "Div", "Add", "Sub"}, fold}};
          }};
}

Pass norm_weights() {
  return {.name = "norm-weights",
          .summary = "Fold the weight and bias of a spelt-out LayerNorm or RMSNorm into the layers after it",
          .group = std::string(kWeightsGroup),
          .after = {"channel-affine"},
          .is_default = false,
          .rewrites = [](const PassOptions& options) {
            return std::vector<Rewrite>{
                {"fold-norm-affine", {"Mul", "Add"}, FoldAffine(options, FoldAffine::Scope::Norms)}};
          }};
}

}  // namespace regraft::passes
