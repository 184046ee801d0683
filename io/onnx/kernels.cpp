#include "regraft/io/onnx/kernels.h"

#include <algorithm>
#include <unordered_map>

#include "regraft/core/one_of.h"

namespace regraft::onnx_io {
namespace {

using enum ElementType;
using Types = std::vector<ElementType>;

struct Gap {
  std::vector<Name> ops;
  Types types;
  // The gap is closed from this opset on.
  int64_t until = std::numeric_limits<int64_t>::max();
};

// Measured by loading each op in each type. Some of these load in a few opsets, through their function bodies.
std::vector<Gap> gaps() {
  return {
      {{"Conv", "ConvTranspose", "LSTM", "GRU", "RNN", "Erf", "Gelu", "HardSigmoid", "LeakyRelu", "Softplus", "Mean",
        "PRelu", "HardSwish", "Mish", "Softsign", "Elu", "GlobalAveragePool", "GlobalMaxPool"},
       {F64}},
      {{"Gemm", "PRelu"}, {I32, I64, U32, U64}},
      {{"Erf"}, {I8, I16, I32, I64, U8, U16, U32, U64}},
      {{"Relu"}, {I16, I64}},
      {{"Clip"}, {F64}, 12},
      {{"Min", "Max"}, {F64}, 8},
      {{"Clip", "Min", "Max", "Pad", "Where", "ArgMax", "ArgMin"}, {I16, U16}},
      {{"Where"}, {U64, Bool}},
      {{"Pad"}, {String}},
      {{"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare",
        "ReduceLogSum", "ReduceLogSumExp", "CumSum", "ArgMax", "ArgMin"},
       {U32, U64}},
      {{"Trilu", "Einsum"}, {I8, I16, U8, U16, U32, U64, String}},
  };
}

bool is_in_gap(Name op, ElementType type, int64_t opset) {
  static const auto by_op = [] {
    std::unordered_multimap<Name, Gap> index;
    for (const Gap& gap : gaps()) {
      for (const Name name : gap.ops) index.emplace(name, gap);
    }
    return index;
  }();
  const auto [first, last] = by_op.equal_range(op);
  return std::any_of(first, last, [&](const auto& entry) {
    return opset < entry.second.until && std::ranges::contains(entry.second.types, type);
  });
}

// Types that the runtime stores and converts, but does not compute in.
bool lacks_storage_type(Name op, ElementType type) {
  if (type == C64 || type == C128) return true;
  if (type < BF16) return false;
  if (is_one_of(op, {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "Transpose"})) return false;
  if (bit_width(type) < 8) return true;
  if (is_one_of(op, {"Identity", "Reshape", "Shape", "IsNaN", "IsInf"})) return false;
  return type != BF16 ||
         !is_one_of(op, {"Squeeze", "Unsqueeze", "Flatten", "Slice", "Concat", "Split", "Gather", "Size"});
}

Objection recurrent_kernel_fault(const Node& node) {
  if (node.attributes().get_or<int64_t>("layout", 0) != 0)
    return str("ONNX Runtime has no {} with layout=1", node.op());
  const auto activations = node.attributes().get_or<Strings>("activations", {"Tanh"});
  if (std::ranges::contains(activations, "Softplus")) return str("Softplus overflows in ONNX Runtime's {}", node.op());
  if (!node.is("RNN")) return std::nullopt;
  for (const std::string& name : activations) {
    if (is_one_of(name, {"Relu", "HardSigmoid"})) return str("{} loses NaN in ONNX Runtime's RNN", name);
  }
  // RNN applies its activation to one number at a time. From this many in a step, a loop of vector ops is faster.
  constexpr int64_t kBreakEven = 128;
  const bool is_costly = std::ranges::contains(activations, "Tanh") || std::ranges::contains(activations, "Sigmoid");
  if (!is_costly || node.operand(0)->rank() != 3) return std::nullopt;
  const Dim numbers =
      node.attributes().get_or<int64_t>("hidden_size", 0) * Dim((*node.operand(0)->shape())[1].constant().value_or(2));
  return numbers.range().min >= kBreakEven ? Objection("ONNX Runtime's RNN is slower than a loop at this size")
                                           : std::nullopt;
}

}  // namespace

Objection lacks_kernel(const Node& node, int64_t opset) {
  const Value* data = node.operand(node.is("Where") ? 1 : 0);
  if (!data || node.op().text().contains("::")) return std::nullopt;
  const ElementType type = data->element_type();
  if (lacks_storage_type(node.op(), type) || is_in_gap(node.op(), type, opset)) {
    return str("ONNX Runtime has no {} for {}", node.op(), name_of(type));
  }
  if (node.is("Swish") && opset > 24) return "ONNX Runtime has Swish only in opset 24";
  if (is_one_of(node.op(), {"LSTM", "GRU", "RNN"})) return recurrent_kernel_fault(node);
  return std::nullopt;
}

}  // namespace regraft::onnx_io
