// Lowerings that serve any op.
#include <algorithm>

#include "regraft/core/op.h"
#include "regraft/core/schema/function.h"
#include "regraft/core/schema/schema.h"
#include "regraft/passes/lowering/table.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes::lowering {
namespace {

using enum ElementType;

// A constant for a small value that follows from constants, or else the value itself.
Value* as_constant(Builder& b, Value* value, int& steps_left) {
  if (!value || value->constant()) return value;
  if (const auto tensor = value->facts.known_tensor()) return b.constant(*tensor);
  const Node* source = value->producer();
  if (--steps_left < 0 || !source || !source->bodies().empty() || !is_pure(*source)) return value;
  Values operands = source->operands();
  for (Value*& operand : operands) {
    operand = as_constant(b, operand, steps_left);
    if (operand && !operand->constant()) return value;
  }
  const Node& copy = b.patch().add_node(source->op(), operands, source->attributes(), source->outputs().size());
  const Values constants = b.folded(copy, kMaxContents * sizeof(double));
  return constants.empty() ? value : constants[std::ranges::find(source->outputs(), value) - source->outputs().begin()];
}

// Older opsets take as attributes what newer ones may compute.
Results with_constant_operands(Builder& b) {
  constexpr int kMaxSteps = 64;
  if (!b.node().bodies().empty() || !find_schema(b.node().op())) return {};
  Values operands = b.node().operands();
  for (Value*& operand : operands) {
    int steps_left = kMaxSteps;
    operand = as_constant(b, operand, steps_left);
  }
  return operands == b.node().operands() ? Results() : b.again(operands);
}

bool combines_its_operands(const Node& node) {
  return is_one_of(node, {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Clip", "Equal", "Less", "Greater",
                          "LessOrEqual", "GreaterOrEqual", "Concat", "MatMul"});
}

bool keeps_integers_exact(const Node& node) {
  if (is_one_of(node, {"ReduceMax", "ReduceMin"})) {
    // Of no elements, the result is a limit of the type.
    const Value& data = *node.operand(0);
    return data.element_type() == Bool || (data.shape() && product(*data.shape()).range().min > 0);
  }
  return combines_its_operands(node) ||
         is_one_of(node, {"Abs", "Neg", "Relu", "Sign", "Where", "Pad", "TopK", "MaxPool", "ArgMax", "ArgMin", "Trilu",
                          "Expand", "Tile", "CumSum", "Einsum"});
}

bool is_data(const Node& node, size_t index, ElementType type) {
  if (!node.operand(index) || node.operand(index)->element_type() != type) return false;
  if (node.is("Where")) return index > 0;
  if (node.is("Resize")) return index == 0;
  return is_float(type) || index == 0 || combines_its_operands(node) || node.is("Einsum") ||
         (node.is("Pad") && index == 2);
}

Results in_type(Builder& b, ElementType narrow, ElementType wide) {
  const Node& node = b.node();
  Values operands = node.operands();
  for (size_t k = 0; k < operands.size(); ++k) {
    if (is_data(node, k, narrow)) operands[k] = b.cast(operands[k], wide);
  }
  Values results = b.again(operands);
  for (size_t k = 0; k < results.size(); ++k) {
    const ElementType type = node.output(k)->element_type();
    const bool is_truth = type == Bool && results[k]->element_type() != Bool;
    results[k] = is_truth ? b.op("Greater", {results[k], b.like(results[k], 0)}) : b.cast(results[k], type);
  }
  return results;
}

// An op that lacks a type computes in one that holds all of its values.
Results in_wider_type(Builder& b) {
  const Node& node = b.node();
  const Value* data = b.in(node.is("Where") ? 1 : 0);
  if (!data || !node.bodies().empty() || !find_schema(node.op()) || !is_pure(node)) return {};
  const ElementType type = data->element_type();
  const bool depends_on_type = is_one_of(node, {"Cast", "CastLike", "BitCast", "QuantizeLinear", "DequantizeLinear"});
  if (depends_on_type || !(is_float(type) || keeps_integers_exact(node))) return {};
  const bool computes =
      is_one_of(node, {"Add", "Sub", "Mul", "Div", "Mod", "Abs", "Neg", "MatMul", "CumSum", "Einsum"});
  for (const ElementType wide : {I32, I64, F32, F64}) {
    if (wide == type || !holds_every_value(wide, type) || (computes && is_float(wide) != is_float(type))) continue;
    // ONNX Runtime has few kernels for f64.
    if (wide == F64 && is_float(type)) continue;
    try {
      return in_type(b, type, wide);
    } catch (const Error&) {
      continue;
    }
  }
  return {};
}

Results by_definition(Builder& b) {
  // These have lowerings that are right where ONNX's definitions are not.
  const bool is_superseded = is_one_of(b.node(), {"Attention", "Softplus", "ReduceLogSumExp", "DynamicQuantizeLinear",
                                                  "LayerNormalization", "GroupNormalization", "Range"});
  if (is_superseded || !has_function_body(b.node())) return {};
  return follow_function_body(b.node(), [&](const Node& step, const Values& operands) {
    if (step.is("Constant")) return Values{b.constant(step.attribute<Tensor>("value"))};
    return step.is("Identity") ? operands : b.ops(step.op(), operands, step.attributes(), step.outputs().size());
  });
}

Results by_evaluation(Builder& b) {
  constexpr size_t kMaxBytes = size_t{1} << 28;
  return b.folded(b.node(), kMaxBytes);
}

}  // namespace

Lowering constant_operands() { return {"lower-with-constant-operands", {}, with_constant_operands}; }

Table fallbacks() {
  return {{"lower-by-definition", {}, by_definition},
          {"lower-in-wider-type", {}, in_wider_type},
          {"lower-by-evaluation", {}, by_evaluation}};
}

}  // namespace regraft::passes::lowering
