// A product with a matrix treats each row alike, however the rows are arranged. So the Reshapes around it can go, or
// can be made to leave a matrix, on which one Gemm does the work of MatMul and Add.
#include <algorithm>

#include "regraft/core/deferred.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/linear/family.h"
#include "regraft/passes/linear/layer.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {

using namespace linear;

namespace {

// Reshape(MatMul(Reshape(source), weights) + bias), or the same with a Gemm, where rows stay whole until the product.
struct Sandwich {
  Value* source;
  Node* product;
  Value* bias;
};

std::optional<Sandwich> sandwich_ending_in(const Node& reshape) {
  Node* product = reshape.operand(0)->producer();
  if (!product || !product->output()->has_one_use()) return std::nullopt;
  Value* bias = product->is("Gemm") ? product->operand(2) : nullptr;
  if (product->is("Add")) {
    const size_t side = product->operand(0)->produced_by("MatMul") ? 0 : 1;
    bias = product->operand(1 - side);
    product = product->operand(side)->produced_by("MatMul");
    if (!product || !product->output()->has_one_use()) return std::nullopt;
  }
  if (!is_one_of(*product, {"MatMul", "Gemm"}) || product->operand(1)->rank() != 2) return std::nullopt;
  const Value* rows = product->operand(0);
  if (!rows->producer() || !only_reshapes(*rows->producer()) || !rows->has_one_use()) return std::nullopt;
  if (rows->rank() < 1 || !product->output()->shape()) return std::nullopt;
  if (bias && bias->shape() != Shape{product->output()->shape()->back()}) return std::nullopt;
  return Sandwich{rows->producer()->operand(0), product, bias};
}

// Null if a MatMul cannot do what this Gemm does.
Value* weights_for_matmul(const Node& product, Patch& patch) {
  Value* weights = product.operand(1);
  if (product.is("MatMul")) return weights;
  if (product.attribute<int64_t>("transA") != 0 || product.attribute<float>("alpha") != 1 ||
      (product.operand(2) && product.attribute<float>("beta") != 1)) {
    return nullptr;
  }
  if (product.attribute<int64_t>("transB") == 0) return weights;
  const bool is_own = weights->produced_by("Constant") && weights->has_one_use();
  return is_own ? patch.constant(transposed(*weights->constant(), {1, 0})) : nullptr;
}

Outcome drop_reshapes_around_product(Node& node, Patch& patch) {
  const auto found = only_reshapes(node) ? sandwich_ending_in(node) : std::nullopt;
  if (!found || found->source->rank() < 1) return declined();
  const auto& [source, product, bias] = *found;
  Shape direct = *source->shape();
  const bool keeps_rows = direct.back() == product->operand(0)->shape()->back();
  direct.back() = product->output()->shape()->back();
  if (!keeps_rows || node.output()->shape() != direct) return declined("the second Reshape does not undo the first");
  // Runtimes find a quantized Gemm by its neighbours.
  if (product->is("Gemm") && product->operand(1)->produced_by("DequantizeLinear")) return declined("it is quantized");
  Value* weights = weights_for_matmul(*product, patch);
  if (!weights) return declined("a MatMul cannot do what this Gemm does");
  Node& matmul = patch.add_node("MatMul", {source, weights});
  matmul.name = product->name;
  patch.replace(node.output(), bias ? patch.add("Add", {matmul.output(), bias}) : matmul.output());
  return applied();
}

// Null unless one node does it, with no sizes to compute anew.
Value* reshaped_like(const Node& reshape, Value* value, Patch& patch) {
  if (const auto& shape = reshape.output()->shape()) {
    if (Value* result = reshape_statically(patch, value, *shape)) return result;
  }
  if (!reshape.is("Reshape") || may_infer_beside_zero(reshape)) return nullptr;
  const auto target = known_dims(reshape.operand(1));
  const bool copies_no_size =
      reshape.attribute<int64_t>("allowzero") != 0 ||
      (target && std::ranges::none_of(*target, [](const Dim& size) { return size.range().contains(0); }));
  return copies_no_size ? patch.add("Reshape", {value, reshape.operand(1)}, reshape.attributes()) : nullptr;
}

Outcome gemm_between_reshapes(Node& node, Patch& patch) {
  const auto found = only_reshapes(node) ? sandwich_ending_in(node) : std::nullopt;
  const auto layer = found && found->bias && found->product->is("MatMul") ? Layer::of(*found->product) : std::nullopt;
  if (!layer) return declined();
  Value* rows = patch.add("Reshape", {found->source, patch.list({-1, layer->inputs()})});
  Node& gemm = patch.add_node("Gemm", {rows, found->product->operand(1), found->bias});
  gemm.name = found->product->name;
  Value* result = reshaped_like(node, gemm.output(), patch);
  if (!result) return declined("the second Reshape needs the sizes that the first one gave");
  patch.replace(node.output(), result);
  return applied();
}

}  // namespace

Pass flat_products() {
  return {.name = "flat-products",
          .summary = "Remove the Reshapes around a product with a matrix, or use them to make it a Gemm",
          .group = std::string(kWeightsGroup),
          .after = {"channel-affine"},
          .rewrites = [](const PassOptions&) {
            const std::vector<Name> roots{"Reshape", "Flatten", "Squeeze", "Unsqueeze"};
            return std::vector<Rewrite>{{"drop-reshapes-around-product", roots, drop_reshapes_around_product},
                                        {"gemm-between-reshapes", roots, gemm_between_reshapes}};
          }};
}

}  // namespace regraft::passes
