// QuantizeLinear and DequantizeLinear, as arithmetic.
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

}  // namespace

Table quantization_lowerings() {
  return {{"lower-quantization-types", {"QuantizeLinear", "DequantizeLinear"}, quantize_in_f32},
          {"lower-dequantize", {"DequantizeLinear"}, lower_dequantize},
          {"lower-quantize", {"QuantizeLinear"}, lower_quantize}};
}

}  // namespace regraft::passes::lowering
