#include "regraft/passes/composites/scores.h"

#include <cmath>

#include "regraft/core/error.h"
#include "regraft/passes/composites/making.h"
#include "regraft/passes/composites/masks.h"
#include "regraft/passes/composites/terms.h"

namespace regraft::passes {
namespace {

// A node, and its operand that carries the scores.
struct Step {
  const Node* node;
  const Value* scores;
};

// Lists the steps in the order in which they run, and gives the product.
const Node* trace(const Value* value, std::vector<Step>& steps, int depth_left) {
  const Node* node = value->producer();
  if (!node || !value->has_one_use() || depth_left == 0) return nullptr;
  if (node->is("MatMul") || node->is("Einsum")) return node;
  Values candidates;
  if (const auto multiple = as_multiple(value)) candidates = {multiple->value};
  if (node->is("Tanh") || node->is("Sub")) candidates = {node->operand(0)};
  if (node->is("Add")) candidates = node->operands();
  if (node->is("Where")) candidates = {node->operand(1), node->operand(2)};
  for (const Value* candidate : candidates) {
    if (const Node* product = trace(candidate, steps, depth_left - 1)) {
      steps.push_back({node, candidate});
      return product;
    }
  }
  return nullptr;
}

void apply_where(Scores& scores, const Step& step, bool is_last, Patch& patch) {
  const size_t kept = step.node->operand(1) == step.scores ? 1 : 2;
  double fill = scalar_operand(*step.node, 3 - kept).value_or(0);
  const ElementType type = step.scores->element_type();
  // Added to a score, the fill must swallow it. Beyond -1e9 a Softmax is all rounding, so any lower fill does as well.
  if (type == ElementType::F32 && fill <= -1e9 && is_last && !scores.bias) fill = std::min(fill, lowest_of(type) / 2);
  require(fill <= -1e30, "a Where fills in something that is not low enough to swallow a score");
  Values operands = step.node->operands();
  operands[kept] = scores.bias ? scores.bias : filled(patch, step.scores, 0);
  operands[3 - kept] = filled(patch, step.scores, fill);
  scores.bias = patch.add("Where", operands);
  scores.replaces_scores = true;
  scores.has_finite_fill |= std::isfinite(fill);
}

void apply(Scores& scores, const Step& step, bool is_last, Patch& patch) {
  const Node& node = *step.node;
  if (const auto multiple = as_multiple(node.output())) {
    require(multiple->factor > 0, "the scores are negated");
    scores.scale *= multiple->factor;
    scores.softcap *= multiple->factor;
    if (scores.bias) scores.bias = multiplied(patch, scores.bias, multiple->factor);
  } else if (node.is("Tanh")) {
    require(!scores.bias && scores.softcap == 0, "the scores are capped after they are masked");
    scores.softcap = 1;
  } else if (node.is("Where")) {
    apply_where(scores, step, is_last, patch);
  } else {
    Value* term = other_operand(node, step.scores);
    if (scores.bias) {
      scores.bias = patch.add(node.op(), {scores.bias, term});
    } else {
      scores.bias = node.is("Sub") ? patch.add("Neg", {term}) : term;
    }
  }
}

}  // namespace

std::optional<Scores> read_scores(Value* value, Patch& patch) {
  constexpr int kMostSteps = 9;
  std::vector<Step> steps;
  Scores scores{.product = trace(value, steps, kMostSteps)};
  if (!scores.product) return std::nullopt;
  for (const Step& step : steps) apply(scores, step, &step == &steps.back(), patch);
  return scores;
}

}  // namespace regraft::passes
