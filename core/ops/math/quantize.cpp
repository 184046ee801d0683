// From floats to quantized numbers and back.

#include <algorithm>
#include <cmath>
#include <utility>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/quantized.h"
#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/math/spans.h"

namespace regraft::ops {
namespace {

using enum ElementType;

// Repeats each entry along the axis, to cover its block.
Array<float> spread_blocks(const Array<float>& blocks, const Ints& shape, int64_t axis, int64_t block_size) {
  Ints expected = shape;
  const int64_t length = shape[axis];
  expected[axis] = length / block_size + (length % block_size != 0);
  require(blocks.shape == expected, "its scales and zero points must have shape [{}]", join(expected));
  Array<float> spread{shape, std::vector<float>(element_count(shape))};
  const int64_t run = strides_of(shape)[axis];
  float* to = spread.values.data();
  for (int64_t from = 0, block = 0; from < std::ssize(blocks.values);
       from += run, block = (block + 1) % expected[axis]) {
    const int64_t count = std::min(block_size, length - block * block_size);
    if (run == 1) to = std::fill_n(to, count, blocks.values[from]);
    for (int64_t k = 0; k < count && run > 1; ++k) to = std::copy_n(&blocks.values[from], run, to);
  }
  return spread;
}

// The scales or the zero points, ready to broadcast to the first operand.
Array<float> quantization_parameter(const Call& call, size_t index) {
  const Tensor& x = call.tensor(0);
  if (call.tensor(1).type() == F64) throw Unsupported("it cannot be computed with f64 scales");
  const auto axis = call.attribute<int64_t>("axis");
  const auto block_size = call.attribute<int64_t>("block_size");
  if (block_size <= 0 || !call.has(index)) return load_parameter<float>(call, index, axis, x.rank());
  return spread_blocks(load<float>(call, call.tensor(index)), x.shape(), normalize_axis(axis, x.rank()), block_size);
}

// ONNX Runtime divides in f32, whatever the precision.
template <class Round>
Tensor quantize_by(const Call& call, ElementType type, Round round) {
  const ElementType precision = type_attribute(call.node(), "precision", call.tensor(1).type());
  require_floats(precision);
  Array<float> x = load<float>(call, call.tensor(0));
  const auto is_rounded = [&](float value) { return !is_float(call.tensor(0).type()) && std::abs(value) >= 0x1p24F; };
  if (call.budget().portable_only && (precision == F64 || std::ranges::any_of(x.values, is_rounded))) {
    call.not_portable("quantizing with more precision than f32 has");
  }
  combine_with(x, quantization_parameter(call, 1), std::divides());
  const Array<float> zeros = quantization_parameter(call, 2);
  if (call.budget().portable_only) {
    combine_with(x, zeros, [&](float quotient, float zero_point) {
      if (!std::isfinite(quotient) || (is_float(type) && zero_point != 0) ||
          round(quotient, zero_point) != round(static_cast<float>(rounded(precision, quotient)), zero_point)) {
        call.not_portable(str("quantizing the quotient {}", quotient));
      }
      return quotient;
    });
  }
  combine_with(x, zeros, round);
  return store(call, type, x);
}

std::vector<Data> run_quantize(const Call& call) {
  const ElementType type = call.has(2) ? call.tensor(2).type() : type_attribute(call.node(), "output_dtype", U8);
  require_numbers(type);
  require_floats(call.tensor(1).type());
  if (!is_float(type)) return {quantize_by(call, type, ToInteger(type))};
  const bool saturate = flag(call.node(), "saturate");
  return {quantize_by(call, type, [=](double quotient, double zero_point) {
    return static_cast<float>(decode_float(type, encode_float(type, quotient + zero_point, saturate)));
  })};
}

std::vector<Data> run_dequantize(const Call& call) {
  const ElementType from = call.tensor(0).type();
  if (call.tensor(1).type() != F8E8M0) require_floats(call.tensor(1).type());
  Array<float> x = load<float>(call, call.tensor(0));
  const Array<float> zeros = quantization_parameter(call, 2);
  const bool shifts = std::ranges::any_of(zeros.values, [](float zero_point) { return zero_point != 0; });
  if (shifts && (is_float(from) || from == I32)) call.not_portable("a zero point that the type does not take");
  combine_with(x, zeros, std::minus());
  combine_with(x, quantization_parameter(call, 1), std::multiplies());
  return {store(call, type_attribute(call.node(), "output_dtype", call.tensor(1).type()), x)};
}

std::vector<Data> run_dynamic_quantize(const Call& call) {
  Array<float> x = load_moderate<float>(call, call.tensor(0));
  const auto lesser = [](float low, float value) { return value < low ? value : low; };
  const float low = fold_in_lanes(std::span(x.values), 0.0F, std::identity(), lesser);
  const float high = std::max(0.0F, largest_of(std::span(x.values)));
  const float scale = high == low ? 1 : (high - low) / 255;
  if (high == low || !std::isnormal(scale)) call.not_portable("the scale of nothing but zeros");
  const ToInteger to_byte(U8);
  const float zero_point = to_byte(-low / scale, 0);
  for (float& value : x.values) value = to_byte(value / scale, zero_point);
  return {store(call, U8, x), Tensor::scalar(scale), Tensor::scalar(static_cast<uint8_t>(zero_point))};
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
