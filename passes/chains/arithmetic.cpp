// Two sums or two products with constants are one.
#include <cmath>

#include "regraft/passes/chains/family.h"
#include "regraft/passes/composites/terms.h"
#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/linear/idioms.h"
#include "regraft/passes/linear/rounding.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

// `x + c`, `x - c`, `x * c` or `x / c`.
struct Step {
  Value* x = nullptr;
  Value* constant = nullptr;
  bool is_product = false;
  bool is_inverse = false;

  // What it adds, or multiplies by.
  std::vector<double> amounts() const {
    std::vector<double> numbers = constant->constant()->to_doubles();
    for (double& number : numbers) number = !is_inverse ? number : is_product ? 1 / number : -number;
    return numbers;
  }
};

std::optional<Step> step_of(const Node* node) {
  constexpr int64_t kMaxCount = 1 << 14;
  if (!node || !is_one_of(*node, {"Add", "Sub", "Mul", "Div"})) return std::nullopt;
  Step step{node->operand(0), node->operand(1), is_one_of(*node, {"Mul", "Div"}), is_one_of(*node, {"Sub", "Div"})};
  if (!step.is_inverse && !step.constant->constant()) std::swap(step.x, step.constant);
  const Tensor* tensor = step.constant->constant();
  if (!tensor || tensor->count() == 0 || tensor->count() > kMaxCount || step.x->constant()) return std::nullopt;
  return step;
}

// The second step must not bring back what the first loses: by overflow, by underflow, or by rounding, as in
// (x + 2^23) - 2^23. A narrow type leaves less room for that.
bool floats_commute(double first, double second, bool is_product, ElementType type) {
  const bool is_wide = bit_width(type) >= 32;
  const double both = is_product ? first * second : first + second;
  const double limit = is_wide ? 0x1p60 : 0x1p14;
  if (!(std::abs(both) < limit)) return false;
  if (!is_product) {
    return first * second >= 0 && std::abs(first) <= (is_wide ? linear::kWidestSumRatio : 8) * std::abs(second);
  }
  first = std::abs(first);
  second = std::abs(second);
  if (std::abs(both) < 1 / limit) return false;
  return first > 1 ? second >= 1 : second <= 1 || (is_wide && second <= 0x1p16);
}

Outcome merge_constant_steps(Node& node, Patch& patch) {
  const auto second = step_of(&node);
  const auto first = second && second->x->has_one_use() ? step_of(second->x->producer()) : std::nullopt;
  if (!first || first->is_product != second->is_product) return declined();
  if (linear::is_activation_factor(*second->x->producer()))
    return declined("runtimes fuse the activation as it is spelt");
  const Tensor& a = *first->constant->constant();
  const Tensor& b = *second->constant->constant();
  if (a.count() > 1 && b.count() > 1 && a.shape() != b.shape()) return declined("the constants differ in shape");
  if (is_float(a.type())) {
    const std::vector<double> before = first->amounts();
    const std::vector<double> after = second->amounts();
    for (size_t k = 0; k < std::max(before.size(), after.size()); ++k) {
      if (!floats_commute(before[k % before.size()], after[k % after.size()], first->is_product, a.type())) {
        return declined("the first step may overflow, or round away what the second brings back");
      }
    }
    const bool is_exact = first->is_product && (std::ranges::all_of(before, linear::is_power_of_two) ||
                                                std::ranges::all_of(after, linear::is_power_of_two));
    if (!is_exact && linear::rounding_may_show(*node.output())) return declined(linear::kRoundingMayShow);
  } else if (first->is_product && (first->is_inverse || second->is_inverse)) {
    return declined("a division of integers rounds");
  }
  const Name plain = first->is_product ? "Mul" : "Add";
  const Name inverse = first->is_product ? "Div" : "Sub";
  Values constants{first->constant, second->constant};
  if (first->is_inverse && !second->is_inverse) std::swap(constants[0], constants[1]);
  Value* both = patch.add(first->is_inverse == second->is_inverse ? plain : inverse, constants);
  return replace_with(node, patch.add(first->is_inverse && second->is_inverse ? inverse : plain, {first->x, both}),
                      patch);
}

// The reciprocal of a tiny number overflows. No root is that tiny, nor an integer, nor a sum with an ordinary constant.
bool is_never_tiny(const Value& value) {
  const Node* node = value.producer();
  if (!node || !is_float(value.element_type())) return false;
  if (node->is("Cast")) return is_integer(node->operand(0)->element_type());
  const auto is_ordinary = [](const Value* term) {
    return term->constant() && std::abs(term->constant()->splat().value_or(0)) > 1e-20;
  };
  return node->is("Sqrt") || (node->is("Add") && bit_width(value.element_type()) >= 32 &&
                              std::ranges::any_of(node->operands(), is_ordinary));
}

Outcome divide_for_reciprocal(Node& node, Patch& patch) {
  for (const size_t side : {1, 0}) {
    const Node* inverse = node.operand(side)->has_one_use() ? node.operand(side)->producer() : nullptr;
    if (!inverse || !(inverse->is("Reciprocal") || (inverse->is("Div") && scalar_operand(*inverse, 0) == 1))) continue;
    Value* divisor = inverse->operands().back();
    if (!is_never_tiny(*divisor)) continue;
    // A quotient by a root is seldom a whole number.
    if (!divisor->produced_by("Sqrt") && linear::rounding_may_show(*node.output())) {
      return declined(linear::kRoundingMayShow);
    }
    return replace_with(node, patch.add("Div", {node.operand(1 - side), divisor}), patch);
  }
  return declined();
}

// Elements that are widened, moved about and narrowed again need only be moved.
Outcome drop_casts_around_moves(Node& node, Patch& patch) {
  constexpr size_t kMaxMoves = 4;
  std::vector<const Node*> moves;
  const Value* value = node.operand(0);
  while (
      moves.size() < kMaxMoves && value->has_one_use() && value->producer() &&
      is_one_of(*value->producer(), {"Reshape", "Unsqueeze", "Squeeze", "Flatten", "Transpose", "Slice", "Gather"})) {
    moves.insert(moves.begin(), value->producer());
    value = value->producer()->operand(0);
  }
  const Node* first = value->produced_by("Cast");
  if (!first || moves.empty() || first->operand(0)->element_type() != node.output()->element_type()) return declined();
  Value* result = first->operand(0);
  if (!holds_every_value(value->element_type(), result->element_type())) return declined("the first Cast loses values");
  for (const Node* move : moves) {
    Values operands = move->operands();
    operands[0] = result;
    result = patch.add(move->op(), operands, move->attributes());
  }
  return replace_with(node, result, patch);
}

}  // namespace

Pass arithmetic_chains() {
  return {.name = "arithmetic-chains",
          .summary = "Merge consecutive sums, products, negations, comparisons and Casts",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return embedded_rules("chains/arithmetic.rules",
                                  {{"merge-constant-steps", {"Add", "Sub", "Mul", "Div"}, merge_constant_steps},
                                   {"divide-for-reciprocal", {"Mul"}, divide_for_reciprocal},
                                   {"drop-casts-around-moves", {"Cast"}, drop_casts_around_moves}});
          }};
}

}  // namespace regraft::passes
