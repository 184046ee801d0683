// From floats to quantized numbers and back.

#include <algorithm>
#include <cmath>
#include <utility>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/quantized.h"
#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

using enum ElementType;

// Repeats each entry along the axis, to cover its block.
Array<double> spread_blocks(const Array<double>& blocks, const Ints& shape, int64_t axis, int64_t block_size) {
  Ints expected = shape;
  expected[axis] = shape[axis] / block_size + (shape[axis] % block_size != 0);
  require(blocks.shape == expected, "its scales and zero points must have shape [{}]", join(expected));
  Array<double> spread{shape, std::vector<double>(element_count(shape))};
  Ints strides = strides_of(expected);
  const int64_t block_stride = std::exchange(strides[axis], 0);
  Walk walk(shape, strides);
  for (double& value : spread.values) {
    const int64_t block = walk.position()[axis] / block_size;
    value = blocks.values[walk.next() + block * block_stride];
  }
  return spread;
}

// Replaces each element by a function of it, its scale and its zero point.
template <class Function>
Tensor map_quantized(const Call& call, ElementType result, Function function) {
  Array<double> x = load<double>(call, call.tensor(0));
  const auto parameter = [&](size_t index) {
    const auto axis = call.attribute<int64_t>("axis");
    const auto block_size = call.attribute<int64_t>("block_size");
    if (block_size <= 0 || !call.has(index)) return load_parameter(call, index, axis, x.shape.size());
    return spread_blocks(load<double>(call, call.tensor(index)), x.shape, normalize_axis(axis, x.shape.size()),
                         block_size);
  };
  require_floats(call.tensor(1).type());
  const Array<double> scales = parameter(1);
  const Array<double> zeros = parameter(2);
  Walk over_scales = Walk::broadcasting(scales.shape, x.shape);
  Walk over_zeros = Walk::broadcasting(zeros.shape, x.shape);
  for (double& value : x.values)
    value = function(value, scales.values[over_scales.next()], zeros.values[over_zeros.next()]);
  return store(call, result, x);
}

double quantized(ElementType type, double quotient, double zero_point, bool saturate = true) {
  if (is_float(type)) return decode_float(type, encode_float(type, quotient + zero_point, saturate));
  const Interval range = range_of(type);
  return std::clamp<double>(std::nearbyint(quotient) + zero_point, range.min, range.max);
}

std::vector<Data> run_quantize(const Call& call) {
  const ElementType type = call.has(2) ? call.tensor(2).type() : type_attribute(call.node(), "output_dtype", U8);
  const ElementType precision = type_attribute(call.node(), "precision", call.tensor(1).type());
  require_numbers(type);
  require_floats(precision);
  const bool saturate = flag(call.node(), "saturate");
  return {map_quantized(call, type, [&](double x, double scale, double zero_point) {
    // ONNX Runtime divides in f32, whatever the precision.
    const double result = quantized(type, rounded(F32, x / scale), zero_point, saturate);
    if (!std::isfinite(rounded(F32, x / scale)) || (is_float(type) && zero_point != 0) ||
        result != quantized(type, rounded(precision, x / scale), zero_point, saturate)) {
      call.not_portable(str("quantizing {} with a scale of {}", x, scale));
    }
    return result;
  })};
}

std::vector<Data> run_dequantize(const Call& call) {
  const ElementType from = call.tensor(0).type();
  const ElementType type = type_attribute(call.node(), "output_dtype", call.tensor(1).type());
  return {map_quantized(call, type, [&](double x, double scale, double zero_point) {
    if (zero_point != 0 && (is_float(from) || from == I32))
      call.not_portable("a zero point that the type does not take");
    return rounded(F32, x - zero_point) * scale;
  })};
}

std::vector<Data> run_dynamic_quantize(const Call& call) {
  Array<float> x = load_moderate<float>(call, call.tensor(0));
  float low = 0;
  float high = 0;
  for (const float value : x.values) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const float scale = high == low ? 1 : (high - low) / 255;
  if (high == low || !std::isnormal(scale)) call.not_portable("the scale of nothing but zeros");
  const double zero_point = quantized(U8, -low / scale, 0);
  for (float& value : x.values) value = static_cast<float>(quantized(U8, value / scale, zero_point));
  return {store(call, U8, x), Tensor::scalar(scale), store<double>(call, U8, {{}, {zero_point}})};
}

void infer_quantize(const Node& node, std::span<Facts> outputs) {
  const ElementType type = type_attribute(node, "output_dtype", node.operand(2) ? operand_type(node, 2) : U8);
  outputs[0].type = Type::tensor(type, operand_shape(node, 0));
}

void infer_dequantize(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(type_attribute(node, "output_dtype", operand_type(node, 1)), operand_shape(node, 0));
}

void infer_dynamic_quantize(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(U8, operand_shape(node, 0));
  for (size_t k = 1; k < outputs.size(); ++k) outputs[k].type = Type::tensor(k == 1 ? F32 : U8, Shape());
}

bool quantization_can_fail(const Node& node) {
  const auto& scales = operand_shape(node, 1);
  if (!scales || flag(node, "block_size") || (node.operand(2) && operand_shape(node, 2) != scales)) return true;
  if (scales->empty()) return false;
  const auto& x = operand_shape(node, 0);
  return !x || *scales != Shape{(*x)[normalize_axis(node.attribute<int64_t>("axis"), x->size())]};
}

}  // namespace

void add_quantize_ops(Definitions& all) {
  all.push_back({"QuantizeLinear", infer_quantize, run_quantize, quantization_can_fail});
  all.push_back({"DequantizeLinear", infer_dequantize, run_dequantize, quantization_can_fail});
  all.push_back({"DynamicQuantizeLinear", infer_dynamic_quantize, run_dynamic_quantize});
}

}  // namespace regraft::ops
