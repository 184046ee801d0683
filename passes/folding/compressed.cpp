#include <algorithm>

#include "regraft/core/ops/operands.h"
#include "regraft/passes/folding/family.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

// The node that widens a stored constant into this value, for `user` alone.
const Node* decompression_of(const Value* value, const Node& user) {
  const Node* cast = value->producer();
  if (!cast || !(cast->is("Cast") || cast->is("openvino::Convert"))) return nullptr;
  const Value* stored = cast->operand(0);
  if (!stored || !stored->constant() || !stored->has_one_use()) return nullptr;
  return is_read_only_by(*value, user) && holds_every_value(value->element_type(), stored->element_type()) ? cast
                                                                                                           : nullptr;
}

bool feeds_product(const Value& value) {
  return std::ranges::any_of(
      value.uses(), [](const Use& use) { return use.user() && (use.user()->is("MatMul") || use.user()->is("Gemm")); });
}

// Moving elements commutes with widening them, and on the stored side it folds.
//
//   Gather(Cast(w), i)   =>   Cast(Gather(w, i))
Outcome rearrange_stored_weights(Node& node, Patch& patch) {
  const Node* cast = decompression_of(node.operand(0), node);
  if (!cast) return declined();
  if (node.is("Transpose") && feeds_product(*node.output())) return declined("a product can take it transposed");
  Values operands = node.operands();
  const size_t data_count = node.is("Concat") ? operands.size() : 1;
  int64_t stored_count = 0;
  for (size_t k = 0; k < operands.size(); ++k) {
    if (k >= data_count) {
      if (operands[k] && !operands[k]->constant()) return declined();
      continue;
    }
    const Node* own = decompression_of(operands[k], node);
    if (!own || own->operand(0)->element_type() != cast->operand(0)->element_type()) return declined();
    operands[k] = own->operand(0);
    stored_count += operands[k]->constant()->count();
  }

  Node& moved = patch.add_node(node.op(), operands, node.attributes(), node.outputs().size());
  for (size_t k = 0; k < node.outputs().size(); ++k) {
    const auto count = known_count(moved.output(k));
    stored_count -= count.value_or(0);
    if (!count || stored_count < 0) return declined("the weights would grow");
    ValueMap values{{cast->operand(0), moved.output(k)}};
    Node& widened = patch.copy(*cast, node.graph(), values);
    widened.output()->name = node.output(k)->name;
    patch.replace(node.output(k), widened.output());
  }
  return applied();
}

}  // namespace

Pass compressed_weights() {
  return {.name = "compressed-weights",
          .summary = "Rearrange weights that a Cast widens as they are stored, so that they stay small",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{
                {"rearrange-stored-weights",
                 {"Concat", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"},
                 rearrange_stored_weights}};
          }};
}

}  // namespace regraft::passes
