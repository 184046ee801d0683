#include <algorithm>
#include <cmath>

#include "regraft/io/openvino/ops/table.h"

namespace regraft::openvino {
namespace {

using enum ElementType;

// Never folded: the runtime finds quantized weights and zero points by their Convert.
Value* widened(Builder& b, Value* x, ElementType type) {
  return x->element_type() == type ? x : b.unfolded("Cast", {x}, {{"to", static_cast<int64_t>(type)}})[0];
}

Value* less_zero_point(Builder& b, Value* x, Value* zero_point, ElementType type) {
  x = widened(b, x, type);
  return is_zero(zero_point) ? x : b.sub(x, widened(b, zero_point, type));
}

// The data, the scale and the zero point, shaped to broadcast. Blocks get an axis of their own.
struct Quantized {
  Value* data;
  Value* scale;
  Value* zero_point;

  explicit Quantized(Builder& b) : data(b.in(0)), scale(b.in(1)), zero_point(b.optional(2)) {
    const int64_t block = b.integer("block_size", 0);
    const int64_t axis = b.integer("axis", 1);
    for (Value** factor : {&scale, &zero_point}) {
      if (!*factor) continue;
      if (block > 0) {
        *factor = b.unsqueeze(*factor, {normalize_axis(axis, rank_of(data)) + 1});
      } else {
        *factor = known_count(*factor) == 1 ? b.as_scalar(*factor) : b.along(*factor, axis, rank_of(data));
      }
    }
    if (block <= 0) return;
    Ints shape = fixed_shape(data);
    const auto blocked = shape.begin() + normalize_axis(axis, shape.size());
    require(*blocked % block == 0, "its last block is short");
    *blocked /= block;
    shape.insert(blocked + 1, block);
    data = b.reshape(data, shape);
  }
};

Value* unblocked(Builder& b, Value* y) {
  return b.integer("block_size", 0) > 0 ? b.reshape(y, fixed_shape(b.in(0))) : y;
}

Results write_dequantize(Builder& b) {
  const Quantized x(b);
  Value* y = b.mul(less_zero_point(b, x.data, x.zero_point, x.scale->element_type()), x.scale);
  return b.cast(unblocked(b, y), b.node().output()->element_type());
}

bool leads_to_product(const Node& start) {
  constexpr size_t kHorizon = 32;
  std::vector<const Node*> reached{&start};
  for (size_t next = 0; next < std::min(reached.size(), kHorizon); ++next) {
    const Node& node = *reached[next];
    if (node.is("Conv") || node.is("ConvTranspose") || node.is("MatMul") || node.is("Gemm")) return true;
    for (const Value* output : node.outputs()) {
      for (const Use& use : output->uses()) {
        if (use.user()) reached.push_back(use.user());
      }
    }
  }
  return false;
}

// FakeQuantize lets the runtime compute a product in integers, but it may then round a value to the next level. So it
// is only for where there is such a product, and no integer is seen.
bool is_fake_quantization(const Builder& b, const Quantized& x) {
  const auto dequantizes = [](const Use& use) { return use.user() && use.user()->is("DequantizeLinear"); };
  return std::ranges::all_of(b.node().output()->uses(), dequantizes) && leads_to_product(b.node()) &&
         !x.data->constant() && x.scale->constant() && (!x.zero_point || x.zero_point->constant()) &&
         x.data->element_type() == F32 &&
         std::ranges::all_of(fixed_reals(x.scale), [](double scale) { return scale > 0; });
}

Results write_quantize(Builder& b) {
  const ElementType type = b.node().output()->element_type();
  require(is_integer(type) && bit_width(type) >= 8, "it quantizes to {}", name_of(type));
  const Quantized x(b);
  const Interval range = range_of(type);
  Value* low = b.number(F32, static_cast<double>(range.min));
  Value* high = b.number(F32, static_cast<double>(range.max));
  Value* scale = b.cast(x.scale, F32);
  Value* zero_point = x.zero_point ? b.cast(x.zero_point, F32) : b.number(F32, 0);
  Value* y = b.cast(x.data, F32);
  if (is_fake_quantization(b, x)) {
    const auto limit = [&](Value* level) { return b.mul(b.sub(level, zero_point), scale); };
    y = b.layers("FakeQuantize", 1, {y, limit(low), limit(high), low, high},
                 {{"levels", range.max - range.min + 1}, {"auto_broadcast", "numpy"}}, {y->type()})[0];
  } else {
    y = b.op("Round", {b.div(y, scale)});
    y = b.op("Clip", {is_zero(zero_point) ? y : b.add(y, zero_point), low, high});
  }
  return b.cast(unblocked(b, y), type);
}

// A pair of ops, if there is one range for both sides, with 256 levels of which one is zero.
Value* as_quantize_pair(Builder& b) {
  if (b.integer("levels") != 256 || b.in(0)->element_type() != F32) return nullptr;
  std::vector<double> limits;
  for (size_t k = 1; k <= 4; ++k) {
    if (!stored_constant(b.in(k)) || known_count(b.in(k)) != 1) return nullptr;
    limits.push_back(fixed_real(b.in(k)));
  }
  const double step = (limits[1] - limits[0]) / 255;
  if (limits[0] != limits[2] || limits[1] != limits[3] || !(step > 0)) return nullptr;
  const double zero = -limits[0] / step;
  constexpr double kRoundingNoise = 3e-5;
  if (std::abs(zero - std::round(zero)) > kRoundingNoise || zero < 0 || zero > 255) return nullptr;
  Value* scale = b.number(F32, step);
  Value* zero_point = b.number(U8, std::round(zero));
  return b.op("DequantizeLinear", {b.op("QuantizeLinear", {b.in(0), scale, zero_point}), scale, zero_point});
}

Results read_fake_quantize(Builder& b) {
  b.prefer_layer();
  require(b.word("auto_broadcast", "") != "pdpd", "it broadcasts as pdpd");
  if (Value* pair = as_quantize_pair(b)) return pair;
  Value* x = b.in(0);
  Value* low = b.in(1);
  Value* high = b.in(2);
  Value* steps = b.like(x, static_cast<double>(b.integer("levels") - 1));
  Value* width = b.sub(high, low);
  Value* factor = b.div(steps, width);
  const auto from_level = [&](Value* inside) {
    Value* level = b.op("Round", {b.sub(b.mul(inside, factor), b.mul(low, factor))});
    return b.add(b.mul(level, b.div(b.sub(b.in(4), b.in(3)), steps)), b.in(3));
  };
  if (width->constant() && std::ranges::all_of(fixed_reals(width), [](double each) { return each > 0; })) {
    return from_level(b.op("Min", {b.op("Max", {x, low}), high}));
  }
  Value* upper = b.where(b.less(b.op("Max", {low, high}), x), b.in(4), from_level(x));
  return b.where(b.op("LessOrEqual", {x, b.op("Min", {low, high})}), b.in(3), upper);
}

// A vector of factors lies along the given axis.
Value* factor_along(Builder& b, Value* factor, const Value* x, int64_t axis) {
  if (!factor || known_count(factor) == 1) return factor ? b.as_scalar(factor) : nullptr;
  return rank_of(factor) == 1 ? b.along(factor, axis, rank_of(x)) : factor;
}

Value* integer_product(Builder& b, const Values& factors, const Values& zero_points) {
  const bool is_conv = b.node().op().text().contains("Conv");
  const Ints axes = is_conv ? Ints{1, 0} : Ints{-2, -1};
  Values centred;
  for (size_t k = 0; k < 2; ++k) {
    require(is_integer(factors[k]->element_type()), "its operands are not integers");
    centred.push_back(less_zero_point(b, factors[k], factor_along(b, zero_points[k], factors[k], axes[k]), I32));
  }
  return b.op(is_conv ? "Conv" : "MatMul", centred, b.node().attributes());
}

Results write_integer_product(Builder& b) {
  return integer_product(b, {b.in(0), b.in(1)}, {b.optional(2), b.optional(3)});
}

Results write_quantized_product(Builder& b) {
  const bool is_conv = b.node().is("QLinearConv");
  Value* y = integer_product(b, {b.in(0), b.in(3)}, {b.in(2), b.in(5)});
  if (b.optional(8)) y = b.add(y, b.along(b.in(8), 1, rank_of(y)));
  const auto scale = [&](size_t index, int64_t axis) { return b.cast(factor_along(b, b.in(index), y, axis), F32); };
  Value* factor = b.div(b.mul(scale(1, -2), scale(4, is_conv ? 1 : -1)), scale(6, -2));
  return b.op("QuantizeLinear", {b.mul(b.cast(y, F32), factor), b.number(F32, 1), b.as_scalar(b.in(7))});
}

// A range of zero has the scale 1.
Results write_dynamic_quantize(Builder& b) {
  Value* x = b.in(0);
  Value* zero = b.like(x, 0);
  const auto extreme = [&](const std::string& op) {
    return b.op(op, {b.op("Reduce" + op, {x}, {{"keepdims", 0}}), zero});
  };
  Value* low = extreme("Min");
  Value* width = b.sub(extreme("Max"), low);
  Value* scale = b.where(b.op("Equal", {width, zero}), b.like(x, 1), b.div(width, b.like(x, 255)));
  Value* zero_point = b.op("QuantizeLinear", {b.op("Neg", {low}), scale});
  return Values{b.op("QuantizeLinear", {x, scale, zero_point}), scale, zero_point};
}

}  // namespace

void add_quantization(Table& table) {
  table.append_range(Table{
      written("QuantizeLinear", "FakeQuantize, Convert", write_quantize, "to floats, or to fewer than 8 bits"),
      written("DequantizeLinear", "Convert, Subtract, Multiply", write_dequantize, "a short last block"),
      written("DynamicQuantizeLinear", "ReduceMax, Round, Convert", write_dynamic_quantize),
      written("MatMulInteger", "Convert, MatMul", write_integer_product),
      written("ConvInteger", "Convert, Convolution", write_integer_product),
      written("QLinearMatMul", "Convert, MatMul, Round", write_quantized_product),
      written("QLinearConv", "Convert, Convolution, Round", write_quantized_product),
      read("FakeQuantize", "QuantizeLinear and DequantizeLinear, or Round", read_fake_quantize),
  });
}

}  // namespace regraft::openvino
