// QuantizeLinear and DequantizeLinear, as arithmetic.
#include "regraft/core/forbidding.h"
#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

using enum ElementType;

// A scale or a zero point, broadcastable to the data.
Value* spread(Builder& b, Value* parameter) {
  if (known_count(parameter) == 1) return b.reshape(parameter, b.list({}));
  const int64_t block = b.integer("block_size");
  if (block == 0) return b.unsqueeze(parameter, axes_between(1, rank_of(b.in()) - b.axis()));
  return b.gather(parameter, b.axis(), b.op("Div", {b.positions(b.size(b.in(), b.axis())), b.scalar(block)}));
}

// Narrow weights stay as small as the opset lets them.
Value* as_floats(Builder& b, Value* value) {
  const ElementType type = value->element_type();
  return b.cast(is_integer(type) && bit_width(type) < 8 ? b.cast(value, I8) : value, F32);
}

// Where only the float's type is new, the op stays.
Results quantize_in_f32(Builder& b) {
  if (is_forbidden(b.node(), b.patch().target())) return {};
  const bool is_quantize = b.node().is("QuantizeLinear");
  const ElementType result = b.node().output()->element_type();
  Values operands = b.node().operands();
  operands.resize(3);
  if (is_quantize) {
    require(!b.node().attributes().get_or<int64_t>("precision", 0), "it divides in a type of its own");
    if (!operands[2] && result != U8) {
      operands[2] = b.op("Expand", {b.like(b.node().output(), 0), b.shape(b.in(1))});
    }
    if (b.in(1)->element_type() != F32) return {};
    operands[0] = b.cast(operands[0], F32);
  }
  operands[1] = b.cast(operands[1], F32);
  return b.cast(b.again(operands, {}, {"output_dtype"})[0], result);
}

Results lower_dequantize(Builder& b) {
  Value* x = as_floats(b, b.in());
  if (b.in(2)) x = b.op("Sub", {x, spread(b, as_floats(b, b.in(2)))});
  return b.cast(b.op("Mul", {x, spread(b, b.cast(b.in(1), F32))}), b.node().output()->element_type());
}

Results lower_quantize(Builder& b) {
  const ElementType type = b.node().output()->element_type();
  require(is_integer(type), "it does not give integers");
  Value* x = b.op("Round", {b.op("Div", {b.cast(b.in(), F32), spread(b, b.cast(b.in(1), F32))})});
  if (b.in(2)) x = b.op("Add", {x, spread(b, as_floats(b, b.in(2)))});
  const Interval range = range_of(type);
  return b.cast(b.op("Clip", {x, b.like(x, static_cast<double>(range.min)), b.like(x, static_cast<double>(range.max))}),
                type);
}

// ONNX's definition divides by zero where every element is zero.
Results lower_dynamic_quantize(Builder& b) {
  Value* zero = b.like(b.in(), 0);
  Value* top = b.like(b.in(), static_cast<double>(range_of(U8).max));
  const auto extreme = [&](const char* op, const char* reduction) {
    return b.op(op, {b.op(reduction, {b.in()}, {{"keepdims", int64_t{0}}}), zero});
  };
  Value* least = extreme("Min", "ReduceMin");
  Value* span = b.op("Sub", {extreme("Max", "ReduceMax"), least});
  Value* scale = b.op("Where", {b.op("Greater", {span, zero}), b.op("Div", {span, top}), b.like(span, 1)});
  Value* origin = b.cast(b.op("Round", {b.op("Clip", {b.op("Div", {b.op("Neg", {least}), scale}), zero, top})}), U8);
  return Values{b.op("QuantizeLinear", {b.in(), scale, origin}), scale, origin};
}

// Integers of 8 bits, less their zero points, multiply exactly in i32.
Results lower_integer_product(Builder& b) {
  const auto centred = [&](size_t index) {
    Value* x = b.cast(b.in(index), I32);
    Value* origin = b.in(index + 2);
    if (!origin) return x;
    const bool is_per_row = index == 0 && rank_of(origin) == 1 && known_count(origin) != 1;
    return b.op("Sub", {x, b.cast(is_per_row ? b.unsqueeze(origin, {1}) : origin, I32)});
  };
  return b.op("MatMul", {centred(0), centred(1)});
}

}  // namespace

Table quantization_lowerings() {
  return {{"lower-quantization-types", {"QuantizeLinear", "DequantizeLinear"}, quantize_in_f32},
          {"lower-dequantize", {"DequantizeLinear"}, lower_dequantize},
          {"lower-quantize", {"QuantizeLinear"}, lower_quantize},
          {"lower-dynamic-quantize", {"DynamicQuantizeLinear"}, lower_dynamic_quantize},
          {"lower-integer-product", {"MatMulInteger"}, lower_integer_product}};
}

}  // namespace regraft::passes::lowering
