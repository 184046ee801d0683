// A weighted sum of rows, as attention over a memory takes on each trip, is a product that needs no intermediate.
//
//   ReduceSum(Mul(weights[B,S,1], rows[B,S,D]), [1])   =>   MatMul(Transpose(weights), rows)
#include "regraft/core/ops/operands.h"
#include "regraft/passes/batching/moves.h"
#include "regraft/passes/building.h"

namespace regraft::passes {

Outcome multiply_weighted_sum(Node& sum, Patch& patch) {
  const Node* owner = sum.graph().owner();
  const Node* product = sum.operand(0)->produced_by("Mul");
  if (!owner || !owner->is("Loop") || !product || sum.output()->element_type() != ElementType::F32) return declined();
  const auto rank = static_cast<int64_t>(product->output()->rank().value_or(0));
  const auto axis = known_int(sum.operand(1));
  if (rank < 2 || !axis || normalize_axis(*axis, rank) != rank - 2) return declined();
  if (!product->output()->has_one_use()) return declined("the weighted rows have other users");
  for (const size_t k : {0, 1}) {
    Value* weights = product->operand(k);
    Value* rows = product->operand(1 - k);
    Shape column = *rows->shape();
    constexpr int64_t kNarrowRow = 16;
    if (std::ssize(column) != rank || column.back().range().max < kNarrowRow) continue;
    column.back() = 1;
    if (weights->shape() != column) continue;
    Value* result = patch.add("MatMul", {transpose(patch, weights, moving_axis(rank, rank - 1, rank - 2)), rows});
    if (sum.attribute<int64_t>("keepdims") == 0) result = patch.add("Squeeze", {result, patch.list({rank - 2})});
    patch.replace(sum.output(), result);
    return applied();
  }
  return declined("neither factor has just one weight for each wide row");
}

}  // namespace regraft::passes
