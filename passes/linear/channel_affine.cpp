// Constant scales and shifts disappear into the weights around them.
#include <cmath>

#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/linear/family.h"
#include "regraft/passes/linear/folds.h"
#include "regraft/passes/linear/idioms.h"

namespace regraft::passes {

using namespace linear;

namespace {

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
      return declined(edits.refusal());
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
            std::vector<Rewrite> rewrites{{"fold-batch-norm", {"BatchNormalization"}, fold},
                                          {"fold-channel-arithmetic", {"Mul", "Div", "Add", "Sub"}, fold}};
            rewrites.append_range(embedded_rules("linear/alpha.rules"));
            return rewrites;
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
