// Relu, Clip, and Min and Max with a constant: two in a row are one Clip.
#include <cmath>
#include <limits>

#include "regraft/core/ops/math/numbers.h"
#include "regraft/passes/chains/family.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Clamp {
  Value* x = nullptr;
  double low = -kInfinity;
  double high = kInfinity;

  double operator()(double number) const { return std::min(std::max(number, low), high); }
};

// NaN if it is not one number that leaves the shape of `x` alone.
double limit_in(const Value& bound, const Value& x) {
  const Tensor* tensor = bound.constant();
  const bool is_single = tensor && tensor->count() == 1 && (tensor->rank() == 0 || tensor->rank() <= x.rank());
  return (is_single ? tensor->splat() : std::nullopt).value_or(std::numeric_limits<double>::quiet_NaN());
}

std::optional<Clamp> clamp_of(const Node* node) {
  if (!node) return std::nullopt;
  Clamp clamp{node->operand(0)};
  if (node->is("Relu")) {
    clamp.low = 0;
  } else if (node->is("Clip")) {
    // For floats, a bound that is left out is the last finite number.
    const ElementType type = node->output()->element_type();
    const double largest = is_float(type) ? ops::largest_float(type) : kInfinity;
    clamp.low = node->operand(1) ? limit_in(*node->operand(1), *clamp.x) : -largest;
    clamp.high = node->operand(2) ? limit_in(*node->operand(2), *clamp.x) : largest;
  } else if (is_one_of(*node, {"Min", "Max"}) && node->operand_count() == 2) {
    const size_t bound = node->operand(1)->constant() ? 1 : 0;
    clamp.x = node->operand(1 - bound);
    (node->is("Min") ? clamp.high : clamp.low) = limit_in(*node->operand(bound), *clamp.x);
  } else {
    return std::nullopt;
  }
  return clamp.low <= clamp.high ? std::optional(clamp) : std::nullopt;
}

Outcome merge_clamps(Node& node, Patch& patch) {
  const auto second = clamp_of(&node);
  const auto first = second ? clamp_of(second->x->producer()) : std::nullopt;
  if (!first) return declined();
  const Clamp both{first->x, (*second)(first->low), (*second)(first->high)};
  if (both.low == first->low && both.high == first->high) return replace_with(node, second->x, patch);
  if (!second->x->has_one_use()) return declined("the first result has other readers");
  const ElementType type = node.output()->element_type();
  const auto bound = [&](double limit) -> Value* {
    if (is_float(type)) return patch.constant(Tensor::from_doubles(type, {}, {&limit, 1}));
    return std::abs(limit) < 0x1p63 ? patch.constant(Tensor::from_ints(type, {}, Ints{static_cast<int64_t>(limit)}))
                                    : nullptr;
  };
  if (type == ElementType::U64) return declined();
  return replace_with(node, patch.add("Clip", {both.x, bound(both.low), bound(both.high)}), patch);
}

}  // namespace

Pass clamp_chains() {
  return {.name = "clamp-chains",
          .summary = "Merge consecutive Relus, Clips, Mins and Maxes into one Clip",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"merge-clamps", {"Relu", "Clip", "Min", "Max"}, merge_clamps}};
          }};
}

}  // namespace regraft::passes
