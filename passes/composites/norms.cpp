// LayerNormalization and RMSNormalization: deviations, divided by the root of their mean square. The search starts at
// the root, and the channel-affine pass takes in a scale and a bias afterwards.
#include <algorithm>
#include <cmath>

#include "regraft/core/ops/operands.h"
#include "regraft/passes/composites/family.h"
#include "regraft/passes/composites/making.h"
#include "regraft/passes/composites/terms.h"
#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

// `factor` times the mean of `x`, or of its square, over the axes from `axis` on, which are kept.
struct Mean {
  Value* x = nullptr;
  int64_t axis = 0;
  double factor = 1;
  bool is_squared = false;
};

std::optional<int64_t> first_reduced_axis(const Node& node) {
  const auto rank = node.operand(0)->rank();
  if (node.is("GlobalAveragePool")) return rank ? std::optional(2) : std::nullopt;
  const auto listed = known_ints(node.operand(1));
  if (!rank || !listed || listed->empty() || node.attribute<int64_t>("keepdims") == 0) return std::nullopt;
  const int64_t first = std::ranges::min(normalize_axes(*listed, *rank));
  return first + listed->size() == *rank ? std::optional(first) : std::nullopt;
}

std::optional<Ints> trailing_sizes(const Value* x, int64_t axis) {
  return to_ints(std::span(*x->shape()).subspan(axis));
}

std::optional<Mean> as_mean(Value* value) {
  const auto [reduced, factor] = without_factors(value);
  const Node* node = reduced->producer();
  if (!node) return std::nullopt;
  const bool is_sum = node->is("ReduceSum") || node->is("ReduceSumSquare");
  if (!is_sum && !node->is("ReduceMean") && !node->is("GlobalAveragePool")) return std::nullopt;
  const auto axis = first_reduced_axis(*node);
  if (!axis) return std::nullopt;
  Mean mean{node->operand(0), *axis, factor, node->is("ReduceSumSquare")};
  if (is_sum) {
    const auto sizes = trailing_sizes(mean.x, *axis);
    if (!sizes) return std::nullopt;
    mean.factor *= static_cast<double>(element_count(*sizes));
  }
  if (Value* base = mean.is_squared ? nullptr : base_of_square(mean.x)) mean = {base, *axis, mean.factor, true};
  return mean;
}

bool is_mean_of(Value* value, const Value* x, int64_t axis) {
  const auto mean = as_mean(value);
  return mean && mean->x == x && mean->axis == axis && !mean->is_squared && agree(mean->factor, 1, x->element_type());
}

// The x of `x - mean(x)`, or null.
Value* uncentred(const Value* value, int64_t axis) {
  const Node* sub = value->produced_by("Sub");
  return sub && is_mean_of(sub->operand(1), sub->operand(0), axis) ? sub->operand(0) : nullptr;
}

// `factor` times the variance of x or, if it is not centred, times its mean square.
struct Spread {
  Value* x;
  int64_t axis;
  double factor;
  bool is_centred;
};

// mean(x * x) - mean(x) * mean(x), which may be kept from going below zero.
std::optional<Spread> as_difference_of_moments(Value* value) {
  if (const Node* relu = value->produced_by("Relu")) value = relu->operand(0);
  if (const Node* max = value->produced_by("Max"); max && max->operand_count() == 2) {
    for (size_t k = 0; k < 2; ++k) value = scalar_operand(*max, k) == 0 ? max->operand(1 - k) : value;
  }
  const Node* sub = value->produced_by("Sub");
  Value* mean = sub ? base_of_square(sub->operand(1)) : nullptr;
  const auto squares = mean ? as_mean(sub->operand(0)) : std::nullopt;
  if (!squares || !squares->is_squared || !agree(squares->factor, 1, value->element_type())) return std::nullopt;
  if (!is_mean_of(mean, squares->x, squares->axis)) return std::nullopt;
  return Spread{squares->x, squares->axis, 1, true};
}

std::optional<Spread> as_spread(Value* value) {
  const auto mean = as_mean(value);
  if (!mean) return as_difference_of_moments(value);
  if (!mean->is_squared || mean->factor <= 0) return std::nullopt;
  Value* x = uncentred(mean->x, mean->axis);
  return Spread{x ? x : mean->x, mean->axis, mean->factor, x != nullptr};
}

// The result is the normalized x, times `scale` and plus `bias` where they are given.
struct Quotient {
  Value* result = nullptr;
  Value* scale = nullptr;
  Value* bias = nullptr;
};

bool is_deviation(const Value* value, const Spread& spread) {
  return (spread.is_centred ? uncentred(value, spread.axis) : value) == spread.x;
}

// x * m + (bias - mean * m), as TensorFlow spells it.
Quotient as_distributed(const Value* multiplier, const Spread& spread) {
  for (const Use& use : multiplier->uses()) {
    const Node* product = use.user();
    if (!product || !product->is("Mul") || other_operand(*product, multiplier) != spread.x) continue;
    const Node* sum = only_reader(*product->output());
    if (!sum || !sum->is("Add")) continue;
    const Node* shift = other_operand(*sum, product->output())->producer();
    if (!shift || (!shift->is("Sub") && !shift->is("Add"))) continue;
    for (size_t k = shift->is("Add") ? 0 : 1; k < 2; ++k) {
      const Node* term = shift->operand(k)->produced_by("Mul");
      if (!term || (term->operand(0) != multiplier && term->operand(1) != multiplier)) continue;
      const auto mean = as_mean(other_operand(*term, multiplier));
      if (mean && mean->x == spread.x && mean->axis == spread.axis && !mean->is_squared &&
          agree(mean->factor, shift->is("Sub") ? 1 : -1, spread.x->element_type())) {
        return {.result = sum->output(), .bias = shift->operand(1 - k)};
      }
    }
  }
  return {};
}

// Follows the root, or its reciprocal, to where it meets the deviations.
Quotient quotient_by(const Value* root, bool is_inverse, const Spread& spread, Value* scale = nullptr) {
  const Node* user = only_reader(*root);
  if (!user) {
    Quotient quotient = is_inverse && spread.is_centred ? as_distributed(root, spread) : Quotient();
    quotient.scale = scale;
    return quotient;
  }
  const bool divides = !is_inverse && user->is("Div") && user->operand(1) == root;
  const bool inverts = user->is("Reciprocal") || (user->is("Pow") && scalar_operand(*user, 1) == -1) ||
                       (divides && scalar_operand(*user, 0) == 1);
  if (inverts && !is_inverse) return quotient_by(user->output(), true, spread, scale);
  if (!divides && !(is_inverse && user->is("Mul"))) return {};
  Value* other = other_operand(*user, root);
  if (is_deviation(other, spread)) return {user->output(), scale};
  if (scale) return {};
  if (const Node* product = other->produced_by("Mul")) {
    for (size_t k = 0; k < 2; ++k) {
      if (is_deviation(product->operand(k), spread)) return {user->output(), product->operand(1 - k)};
    }
  }
  return other->constant() ? quotient_by(user->output(), true, spread, other) : Quotient();
}

Value* normalized(Patch& patch, const Spread& spread, float epsilon) {
  Value* x = spread.x;
  const auto sizes = trailing_sizes(x, spread.axis);
  const double gain = 1 / std::sqrt(spread.factor);
  // An image would need a scale for each pixel, and an open size has no constant scale at all.
  if (spread.is_centred && spread.axis == 2 && (!sizes || sizes->size() > 1)) {
    if (const auto channels = (*x->shape())[1].constant()) {
      return patch.add("InstanceNormalization",
                       {x, filled(patch, x, gain, {*channels}), filled(patch, x, 0, {*channels})},
                       {{"epsilon", epsilon}});
    }
  }
  constexpr int64_t kLargestScale = 1 << 15;
  if (!sizes || element_count(*sizes) == 0 || element_count(*sizes) > kLargestScale) return nullptr;
  return patch.add(spread.is_centred ? "LayerNormalization" : "RMSNormalization", {x, filled(patch, x, gain, *sizes)},
                   {{"axis", -std::ssize(*sizes)}, {"epsilon", epsilon}});
}

Outcome fuse_norm(Node& root, Patch& patch, bool is_centred) {
  const double power = root.is("Sqrt") ? 0.5 : scalar_operand(root, 1).value_or(0);
  // The ops compute in f32.
  if (std::abs(power) != 0.5 || bit_width(root.output()->element_type()) > 32) return declined();
  Value* variance = root.operand(0);
  double epsilon = 0;
  if (const Node* sum = variance->produced_by("Add")) {
    const size_t index = scalar_operand(*sum, 0) ? 0 : 1;
    epsilon = scalar_operand(*sum, index).value_or(-1);
    variance = sum->operand(1 - index);
  }
  const auto spread = epsilon >= 0 ? as_spread(variance) : std::nullopt;
  if (!spread) return declined("it is not the root of a mean square over the last axes, plus a constant");
  if (spread->is_centred != is_centred) return declined();
  const Quotient quotient = quotient_by(root.output(), power < 0, *spread);
  if (!quotient.result) return declined("it does not just divide what it measures");
  Value* y = normalized(patch, *spread, static_cast<float>(epsilon / spread->factor));
  if (!y) return declined("the normalized sizes are open or too large for a scale");
  if (quotient.scale) y = patch.add("Mul", {y, quotient.scale});
  patch.replace(quotient.result, quotient.bias ? patch.add("Add", {y, quotient.bias}) : y);
  return applied();
}

}  // namespace

Pass norms() {
  return {.name = "norms",
          .summary = "Fuse the arithmetic of LayerNormalization, RMSNormalization and InstanceNormalization",
          .rewrites = [](const PassOptions&) {
            const auto fusing = [](bool is_centred) {
              return [is_centred](Node& root, Patch& patch) { return fuse_norm(root, patch, is_centred); };
            };
            return embedded_rules("composites/norms.rules",
                                  {{"fuse-layer-norm", {"Sqrt", "Pow"}, fusing(true)},
                                   fusion_into("RMSNormalization", "fuse-rms-norm", {"Sqrt", "Pow"}, fusing(false))});
          }};
}

}  // namespace regraft::passes
