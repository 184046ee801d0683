// Quantizing what was just dequantized, on the same grid, gives back the integers. The other order rounds, and stays.
#include <algorithm>

#include "regraft/passes/layout/family.h"

namespace regraft::passes {
namespace {

// An f32 then holds each product to far better than half a step.
bool is_moderate(const Tensor& scales) {
  return scales.type() == ElementType::F32 &&
         std::ranges::all_of(scales.to_doubles(), [](double scale) { return scale > 1e-30 && scale < 1e30; });
}

bool have_equal_zero_points(const Value* a, const Value* b) {
  const auto is_zero = [](const Value* point) {
    return !point || (point->constant() && point->constant()->splat() == 0);
  };
  if (a == b || (is_zero(a) && is_zero(b))) return true;
  return a && b && a->constant() && b->constant() && *a->constant() == *b->constant();
}

bool have_one_grid(const Node& a, const Node& b) {
  const Tensor* scales = a.operand(1)->constant();
  const Tensor* others = b.operand(1)->constant();
  if (!scales || !others || !(*scales == *others) || !have_equal_zero_points(a.operand(2), b.operand(2))) return false;
  const auto agree = [&](std::string_view name) { return a.attribute<int64_t>(name) == b.attribute<int64_t>(name); };
  return scales->count() == 1 || (agree("axis") && agree("block_size"));
}

Outcome drop_requantization(Node& quantize, Patch& patch) {
  const Node* dequantize = quantize.operand(0)->produced_by("DequantizeLinear");
  if (!dequantize) return declined();
  Value* integers = dequantize->operand(0);
  const ElementType type = integers->element_type();
  if (type != quantize.output()->element_type() || !have_one_grid(*dequantize, quantize)) {
    return declined("the two have different grids");
  }
  const auto precision = ElementType(quantize.attributes().get_or<int64_t>("precision", 0));
  if (!is_integer(type) || bit_width(type) > 16 || dequantize->output()->element_type() != ElementType::F32 ||
      (precision != ElementType::Unknown && precision != ElementType::F32) ||
      !is_moderate(*quantize.operand(1)->constant())) {
    return declined("the floats in between may round");
  }
  patch.replace(quantize.output(), integers);
  return applied();
}

}  // namespace

Pass quantization_pairs() {
  return {.name = "quantization-pairs",
          .summary = "Drop a DequantizeLinear and a QuantizeLinear that undo each other exactly",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"drop-requantization", {"QuantizeLinear"}, drop_requantization}};
          }};
}

}  // namespace regraft::passes
