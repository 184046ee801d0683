#include "regraft/passes/linear/idioms.h"

#include <algorithm>

#include "regraft/core/ops/operands.h"
#include "regraft/passes/linear/affine.h"

namespace regraft::passes::linear {
namespace {

// The producer of the operand that is not a constant, if the other one is.
const Node* beside_constant(const Node& node) {
  if (!node.operand(0)->constant() == !node.operand(1)->constant()) return nullptr;
  return node.operand(node.operand(0)->constant() ? 1 : 0)->producer();
}

bool is_gate(const Node* node) {
  if (node && node->is("Add")) {
    const Node* curve = beside_constant(*node);
    return curve && is_one_of(*curve, {"Erf", "Tanh"});
  }
  return node && node->is("Clip") && node->operand(0)->produced_by("Add");
}

bool is_gated(const Node* node) {
  return node && node->is("Mul") && (is_gate(node->operand(0)->producer()) || is_gate(node->operand(1)->producer()));
}

bool is_norm_weight(const Node* node) {
  const Node* division = node && node->is("Mul") ? beside_constant(*node) : nullptr;
  if (division && division->is("Cast")) division = division->operand(0)->producer();
  const Node* root = division && division->is("Div") ? division->operand(1)->produced_by("Sqrt") : nullptr;
  const Node* sum = root ? root->operand(0)->produced_by("Add") : nullptr;
  const Node* mean = sum ? beside_constant(*sum) : nullptr;
  if (!mean || !mean->is("ReduceMean")) return false;
  const auto last = static_cast<int64_t>(mean->operand(0)->rank().value_or(0)) - 1;
  return std::ranges::any_of(known_ints(mean->operand(1)).value_or(Ints()),
                             [&](int64_t axis) { return axis == -1 || axis == last; });
}

// As the first step of a Gelu, x / sqrt(2), does.
bool leads_to_erf(const Node& node) {
  const Node* next = is_one_of(node, {"Mul", "Div"}) ? element_reader(*node.output()) : nullptr;
  return next && next->is("Erf");
}

}  // namespace

bool is_activation_factor(const Node& node) {
  if (!is_one_of(node, {"Mul", "Div"})) return false;
  const Node* source = beside_constant(node);
  const Tensor* factor = node.operand(node.operand(0)->constant() ? 0 : 1)->constant();
  return factor && factor->count() == 1 && (is_gate(source) || is_gated(source));
}

bool is_norm_affine(const Node& node) { return is_norm_weight(node.is("Add") ? beside_constant(node) : &node); }

bool has_fused_reader(const Node& node) {
  if (node.is("MatMul")) return false;
  const Node* reader = element_reader(*node.output());
  if (node.is("Add")) {
    return (reader && reader->is("Gelu")) || std::ranges::any_of(node.output()->uses(), [](const Use& use) {
             return use.user() && leads_to_erf(*use.user());
           });
  }
  return reader && (is_one_of(*reader, {"Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh"}) ||
                    (node.is("Conv") && is_one_of(*reader, {"Add", "Sum"})));
}

}  // namespace regraft::passes::linear
