// Most activations are a polynomial in x and in one gate, such as Erf, whose argument is a polynomial in x too. The
// search starts at the gate, expands what lies on either side of it, and compares coefficients.
#include <numbers>
#include <ranges>

#include "regraft/passes/composites/family.h"
#include "regraft/passes/composites/making.h"
#include "regraft/passes/composites/terms.h"
#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

constexpr size_t kReach = 7;

struct Gated {
  const Node& gate;
  Value* x;
  // In x, and in x and the gate.
  Polynomial argument;
  Polynomial result;

  ElementType type() const { return x->element_type(); }
  bool is_near(double a, double b) const { return agree(a, b, type()); }
  bool has_argument(const Polynomial& wanted, double factor) const {
    return is_near(ratio(argument, wanted, type()).value_or(0), factor);
  }
  // The factor of x * (offset + gate).
  std::optional<double> gating(double offset) const { return ratio(result, {0, offset, 0, 0, 0, 1}, type()); }
};

// Gives the value that replaces the result, or null.
using Recogniser = Value* (*)(const Gated&, Patch&);

Value* gelu(const Gated& form, Patch& patch) {
  const bool is_exact = form.gate.is("Erf");
  // A sigmoid of 2u is (1 + tanh u) / 2.
  const bool is_sigmoid = form.gate.is("Sigmoid");
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (is_sigmoid ? 2 : 1);
  const bool fits =
      is_exact ? form.has_argument({0, 1}, 1 / std::numbers::sqrt2) : form.has_argument({0, 1, 0, 0.044715}, slope);
  const auto factor = fits ? form.gating(is_sigmoid ? 0 : 1) : std::nullopt;
  if (!factor) return nullptr;
  Value* y = patch.add("Gelu", {form.x}, {{"approximate", std::string(is_exact ? "none" : "tanh")}});
  return multiplied(patch, y, *factor * (is_sigmoid ? 1 : 2));
}

Value* swish(const Gated& form, Patch& patch) {
  const auto alpha = ratio(form.argument, {0, 1}, form.type());
  const auto factor = form.gating(0);
  if (!alpha || !factor || !form.is_near(static_cast<float>(*alpha), *alpha)) return nullptr;
  return multiplied(patch, patch.add("Swish", {form.x}, {{"alpha", static_cast<float>(*alpha)}}), *factor);
}

// The gate as low + span * clip(alpha * x + beta, 0, 1).
struct Ramp {
  double low = 0;
  double span = 1;
  double alpha = 0;
  double beta = 0;
};

std::optional<Ramp> ramp_of(const Gated& form) {
  const auto [offset, slope] = std::pair(form.argument[0], form.argument[1]);
  if (form.argument != Polynomial{offset, slope}) return std::nullopt;
  if (form.gate.is("HardSigmoid")) {
    const double alpha = form.gate.attribute<float>("alpha");
    return Ramp{.alpha = alpha * slope, .beta = alpha * offset + form.gate.attribute<float>("beta")};
  }
  const auto low = scalar_operand(form.gate, 1);
  const auto high = scalar_operand(form.gate, 2);
  // Exporters write the largest float for a bound that is absent.
  constexpr double kWidest = 1e4;
  if (!low || !high || !(*low < *high && *high - *low < kWidest)) return std::nullopt;
  const double span = *high - *low;
  return Ramp{*low, span, slope / span, (offset - *low) / span};
}

Value* hard_swish(const Gated& form, Patch& patch) {
  const auto ramp = ramp_of(form);
  if (!ramp || !form.is_near(ramp->alpha, 1.0 / 6) || !form.is_near(ramp->beta, 0.5)) return nullptr;
  const auto factor = form.gating(-ramp->low);
  return factor ? multiplied(patch, patch.add("HardSwish", {form.x}), *factor * ramp->span) : nullptr;
}

Value* hard_sigmoid(const Gated& form, Patch& patch) {
  const auto ramp = ramp_of(form);
  if (!ramp || (form.argument == Polynomial{0, 1} && form.result == Polynomial{0, 0, 0, 0, 1})) return nullptr;
  const auto alone = ratio(form.result, {-ramp->low, 0, 0, 0, 1}, form.type());
  const auto gating = form.gating(-ramp->low);
  if (!form.is_near(alone.value_or(gating.value_or(0)) * ramp->span, 1)) return nullptr;
  // With x as a factor there is a gain only if something besides the Clip and the Mul goes.
  if (gating && form.argument == Polynomial{0, 1} && ramp->low == 0 && ramp->span == 1) return nullptr;
  Value* y = patch.add("HardSigmoid", {form.x},
                       {{"alpha", static_cast<float>(ramp->alpha)}, {"beta", static_cast<float>(ramp->beta)}});
  return alone ? y : patch.add("Mul", {form.x, y});
}

bool is_arithmetic(const Node* node) {
  return node && (node->is("Add") || node->is("Sub") || node->is("Mul") || node->is("Div") || node->is("Neg") ||
                  node->is("Pow"));
}

// The candidates for x, nearest first.
Values sources_of(const Node& gate) {
  Values sources{gate.operand(0)};
  while (sources.size() < kReach && is_arithmetic(sources.back()->producer())) {
    const Node& node = *sources.back()->producer();
    sources.push_back(node.operand(node.operand_count() > 1 && node.operand(0)->constant() ? 1 : 0));
  }
  return sources;
}

// The candidates for the result, nearest first.
Values results_of(const Node& gate) {
  Values results{gate.output()};
  while (results.size() < kReach && is_arithmetic(only_reader(*results.back()))) {
    results.push_back(only_reader(*results.back())->output());
  }
  return results;
}

Outcome fuse_around(Node& gate, Patch& patch, Recogniser recognise) {
  if (!is_float(gate.output()->element_type())) return declined();
  const Values sources = sources_of(gate);
  for (Value* result : results_of(gate) | std::views::reverse) {
    for (Value* x : sources | std::views::reverse) {
      const auto outer = as_polynomial(result, x, gate.output());
      const auto argument = outer ? as_polynomial(gate.operand(0), x) : std::nullopt;
      if (Value* fused = argument ? recognise({gate, x, *argument, *outer}, patch) : nullptr) {
        patch.replace(result, fused);
        return applied();
      }
    }
  }
  return declined("the arithmetic around it has other coefficients");
}

Rewrite gated(Name op, std::string name, std::vector<Name> gates, Recogniser recognise) {
  return fusion_into(op, std::move(name), std::move(gates),
                     [recognise](Node& gate, Patch& patch) { return fuse_around(gate, patch, recognise); });
}

}  // namespace

Pass activations() {
  return {.name = "activations",
          .summary = "Fuse the arithmetic of Gelu, Swish, HardSwish, HardSigmoid, Mish, LeakyRelu and the like",
          .rewrites = [](const PassOptions&) {
            return embedded_rules("composites/activations.rules",
                                  {gated("Gelu", "fuse-gelu", {"Erf", "Tanh", "Sigmoid"}, gelu),
                                   gated("Swish", "fuse-swish", {"Sigmoid"}, swish),
                                   gated("HardSwish", "fuse-hard-swish", {"Clip", "HardSigmoid"}, hard_swish),
                                   gated("HardSigmoid", "fuse-hard-sigmoid", {"Clip"}, hard_sigmoid)});
          }};
}

}  // namespace regraft::passes
