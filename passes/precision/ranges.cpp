#include "regraft/passes/precision/ranges.h"

#include <algorithm>

#include "regraft/passes/precision/op_kinds.h"

namespace regraft::passes::precision {
namespace {

using enum Range;

constexpr float kLargestHalf = 65504;
// Below this, f16 loses digits, and some processors take it for zero.
constexpr float kLeastNormalHalf = 0x1p-14F;

Range range_of(float magnitude) {
  if (magnitude > kLargestHalf) return Beyond;
  return magnitude > 0 && magnitude < kLeastNormalHalf ? Wide : Moderate;
}

bool is_matrix(const Use* use) {
  const Tensor* tensor = stored_tensor(use->value());
  return tensor && std::ranges::count_if(tensor->shape(), [](int64_t size) { return size > 1; }) > 1;
}

bool is_negative_constant(Value* value) {
  const Tensor* tensor = stored_tensor(value);
  return tensor && tensor->splat().value_or(0) < 0;
}

// Quantized values count, so that the ops between them stay in the form that runtimes fuse.
bool makes_exact(const Node& node) {
  if (is_cast(node) || node.is("CastLike")) {
    const ElementType type = node.operand(0)->element_type();
    return is_integer(type) && (bit_width(type) > 8 || node.operand(0)->constant());
  }
  return node.is("Range") || node.is("DequantizeLinear") || node.is("DynamicQuantizeLinear") ||
         node.is("openvino::FakeQuantize");
}

}  // namespace

Ranges::Ranges(const Sites& sites) {
  // Ranges only grow, so the back edges settle.
  for (bool changed = true; changed;) {
    changed = false;
    for (const Site& site : sites.all) {
      const Range result = result_of(site);
      for (const Value* value : site.makes) {
        if (result <= ranges_[value]) continue;
        ranges_[value] = result;
        changed = true;
      }
    }
  }
}

const Magnitudes& Ranges::magnitudes(const Tensor& tensor) {
  const auto [entry, is_new] = magnitudes_.try_emplace(tensor.storage());
  if (is_new) entry->second = magnitudes_of(tensor);
  return entry->second;
}

Range Ranges::of(Value* value) {
  value = origin_of(value);
  if (value->produced_by("Constant")) return range_of(magnitudes(*value->constant()).most);
  const auto found = ranges_.find(value);
  return found == ranges_.end() ? Moderate : found->second;
}

Range Ranges::of(const Use& use) {
  const Tensor* tensor = use.value()->constant();
  const bool is_divisor = tensor && use.user() && use.user()->is("Div") && &use == use.user()->inputs()[1];
  return is_divisor && range_of(magnitudes(*tensor).least) != Moderate ? Beyond : of(use.value());
}

bool Ranges::is_computed(const Use& use, Range least, Range most) {
  return !stored_tensor(use.value()) && of(use) >= least && of(use) <= most;
}

Range Ranges::result_of(const Site& site) {
  Range widest = Moderate;
  for (const Use* use : site.reads) widest = std::max(widest, of(*use));
  return site.port || site.makes.empty() ? widest : result_of_node(site, widest);
}

// A huge bound only says that there is none, and a value between two moderate ones is moderate.
Range Ranges::result_of_bound(const Site& site) {
  const auto is_moderate = [&](Value* bound) { return bound && of(bound) == Moderate; };
  const Node& node = *site.node;
  if (node.is("Clip") && is_moderate(node.operand(1)) && is_moderate(node.operand(2))) return Moderate;
  Range widest = Moderate;
  for (const Use* use : site.reads) {
    if (!use->value()->constant() || of(*use) != Beyond) widest = std::max(widest, of(*use));
  }
  return widest;
}

Range Ranges::result_of_node(const Site& site, Range widest) {
  const Node& node = *site.node;
  const auto reads = [&](Range least, Range most) {
    return std::ranges::any_of(site.reads, [&](const Use* use) { return is_computed(*use, least, most); });
  };
  if (makes_exact(node)) return Exact;
  if (const auto* fill = node.is("ConstantOfShape") ? node.attributes().find<Tensor>("value") : nullptr)
    return range_of(magnitudes(*fill).most);
  if (node.is("Clip") || node.is("Max") || node.is("Min")) widest = result_of_bound(site);
  // What meets an ordinary value is one.
  const bool is_exact = widest == Exact && !reads(Moderate, Moderate);

  switch (kind_of(node)) {
    case Kind::Squashing:
    case Kind::Norm: return Moderate;
    case Kind::Product:
      if (!node.is("Conv") && !node.is("ConvTranspose") && !node.is("Einsum") && !node.is("Gemm") && !node.is("MatMul"))
        return Moderate;
      if (is_exact && std::ranges::none_of(site.reads, is_matrix)) return Exact;
      return widest == Beyond ? Beyond : Moderate;
    case Kind::Widening:
      if (is_exact) return Exact;
      if (node.is("Reciprocal") || (node.is("Pow") && is_negative_constant(node.operand(1)))) return Inverse;
      return node.is("Exp") ? Wide : std::max(widest, Wide);
    default: break;
  }
  // These end a normalization.
  if (node.is("Div") && site.reads.size() == 2 && is_computed(*site.reads[1], Inverse, Beyond))
    return stored_tensor(node.operand(0)) ? Inverse : Moderate;
  if (node.is("Mul") && reads(Inverse, Inverse) && (reads(Moderate, Moderate) || reads(Wide, Wide))) return Moderate;
  return widest == Exact && !is_exact ? Moderate : widest;
}

}  // namespace regraft::passes::precision
