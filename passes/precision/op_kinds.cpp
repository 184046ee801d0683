#include "regraft/passes/precision/op_kinds.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace regraft::passes::precision {
namespace {

constexpr std::pair<Kind, std::string_view> kOps[] = {
    {Kind::Product,
     "Attention Conv ConvTranspose Einsum Gemm GRU GRUCell LSTM LSTMCell MatMul RNN RNNCell "
     "openvino::ScaledDotProductAttention"},
    // Arithmetic.
    {Kind::Ordinary,
     "Abs Add BatchNormalization Cast CastLike Clip ConstantOfShape Div Elu Gelu HardSwish LeakyRelu Max Mean Min Mish "
     "Mul Neg PRelu Relu RotaryEmbedding Selu Sqrt Sub Sum Swish ThresholdedRelu openvino::Swish"},
    // Comparisons and pools. Runtimes add up a mean in f32.
    {Kind::Ordinary,
     "ArgMax ArgMin AveragePool Equal GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual IsNaN Less LessOrEqual "
     "MaxPool ReduceMax ReduceMean ReduceMin TopK"},
    // Moves.
    {Kind::Ordinary,
     "Compress Concat DepthToSpace Dropout Expand Flatten Gather GatherElements GatherND Identity Pad Reshape Resize "
     "Resize_v10 ReverseSequence Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze Upsample Where Select "
     "ScatterElements ScatterND"},
    {Kind::Ordinary,
     "openvino::AdaptiveAvgPool openvino::AdaptiveMaxPool openvino::BatchToSpace openvino::Gather "
     "openvino::Interpolate "
     "openvino::MaxPool openvino::Pad openvino::Roll openvino::ScatterUpdate openvino::ShuffleChannels "
     "openvino::SpaceToBatch openvino::StridedSlice openvino::VariadicSplit"},
    {Kind::Squashing, "Atan Erf HardSigmoid Sigmoid Sign Softsign Tanh"},
    {Kind::Norm,
     "Cos GroupNormalization GroupNormalization_v18 InstanceNormalization LayerNormalization Log LpNormalization LRN "
     "MeanVarianceNormalization ReduceLogSum RMSNormalization Sin Softmax Softmax_v1 Softmax_v11 openvino::MVN "
     "openvino::NormalizeL2"},
    {Kind::Widening,
     "Cosh CumProd CumSum Det Exp Pow Reciprocal ReduceL1 ReduceL2 ReduceProd ReduceSum ReduceSumSquare Sinh Tan "
     "openvino::SquaredDifference"},
};

bool is_any(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::contains(ops, node.op().text());
}

}  // namespace

Kind kind_of(const Node& node) {
  static const auto kinds = [] {
    std::unordered_map<Name, Kind> by_op;
    for (const auto& [kind, ops] : kOps) {
      for (const auto op : std::views::split(ops, ' ')) by_op.emplace(std::string_view(op), kind);
    }
    return by_op;
  }();
  if (node.is("Mul") && node.operand(0) == node.operand(1)) return Kind::Widening;
  // ONNX Runtime's f16 scatters cannot reduce, and its BatchNormalization cannot train.
  if (is_any(node, {"ScatterElements", "ScatterND"}) &&
      node.attributes().get_or<std::string>("reduction", "none") != "none") {
    return Kind::Other;
  }
  if (node.is("BatchNormalization") && node.outputs().size() > 1) return Kind::Other;
  const auto found = kinds.find(node.op());
  return found == kinds.end() ? Kind::Other : found->second;
}

bool is_always_float(const Node& node, size_t index) {
  return index > 0 && is_any(node, {"Resize", "Resize_v10", "Upsample", "Dropout", "openvino::Interpolate"});
}

bool needs_exact_operand(const Node& node, size_t index) {
  if (is_cast(node) || node.is("CastLike")) return index == 0 && is_integer(node.output()->element_type());
  if (is_any(node, {"GridSample", "RoiAlign", "MaxRoiPool"})) return index == 1;
  if (is_any(node, {"QuantizeLinear", "DequantizeLinear", "openvino::FakeQuantize"})) return index > 0;
  return is_always_float(node, index) ||
         is_any(node, {"AffineGrid", "Ceil", "Cos", "Floor", "Mod", "OneHot", "QLinearConv", "QLinearMatMul", "Range",
                       "Round", "Sin", "Tan", "openvino::FloorMod", "openvino::Round"});
}

bool reads_only_shape(const Node& node) { return node.is("Shape") || node.is("Size"); }

bool is_cast(const Node& node) { return (node.is("Cast") || node.is("openvino::Convert")) && node.operand(0); }

}  // namespace regraft::passes::precision
