// A reduction takes in the one before it, and the reshape after it that only adds or drops its axes.
#include "regraft/core/ops/operands.h"
#include "regraft/passes/chains/family.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

bool keeps_axes(const Node& node) { return node.attribute<int64_t>("keepdims") != 0; }

// Sorted. Nothing unless they are listed.
std::optional<Ints> reduced_axes(const Node& node) {
  const auto given = known_ints(node.operand(1));
  if (!given || given->empty() || !node.operand(0)->rank()) return std::nullopt;
  Ints axes = normalize_axes(*given, *node.operand(0)->rank());
  std::ranges::sort(axes);
  return axes;
}

Outcome merge_reductions(Node& node, Patch& patch) {
  const Node* inner = node.operand(0)->produced_by(node.op().text());
  if (!inner || !inner->output()->has_one_use() || keeps_axes(*inner) != keeps_axes(node)) return declined();
  const bool is_extreme = node.is("ReduceMax") || node.is("ReduceMin");
  if (is_float(node.output()->element_type()) ? is_extreme : node.is("ReduceMean")) {
    return declined("the grouping decides how integers round, or whether NaN is kept");
  }
  auto axes = reduced_axes(*inner);
  auto later = reduced_axes(node);
  if (!axes || !later) return declined("the axes are not known");
  for (int64_t& axis : *later) {
    for (const int64_t dropped : keeps_axes(node) ? Ints() : *axes) axis += dropped <= axis;
  }
  axes->append_range(*later);
  std::ranges::sort(*axes);
  axes->erase(std::ranges::unique(*axes).begin(), axes->end());
  if (axes->back() - axes->front() >= std::ssize(*axes)) return declined("runtimes are slow over axes that lie apart");
  return replace_with(node, patch.add(node.op(), {inner->operand(0), patch.list(*axes)}, node.attributes()), patch);
}

Outcome reshape_by_keepdims(Node& node, Patch& patch) {
  const Node* reduction = node.operand(0)->producer();
  if (!reduction || !reduction->attributes().has("keepdims") || !node.output()->shape()) return declined();
  if (!reduction->op().text().starts_with("Reduce") && !is_one_of(*reduction, {"ArgMax", "ArgMin"})) return declined();
  if (!reduction->output()->has_one_use()) return declined("the reduction has other readers");
  Attributes attributes = reduction->attributes();
  attributes.set("keepdims", int64_t{!keeps_axes(*reduction)});
  Value* result = patch.add(reduction->op(), reduction->operands(), std::move(attributes));
  if (result->shape() != node.output()->shape()) return declined("it changes other axes than the reduced ones");
  return replace_with(node, result, patch);
}

}  // namespace

Pass reduction_chains() {
  return {
      .name = "reduction-chains",
      .summary = "Merge a reduction with the next, or with a reshape that keepdims can do",
      .after = {"reshape-chains"},
      .rewrites = [](const PassOptions&) {
        return std::vector<Rewrite>{
            {"merge-reductions", {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"}, merge_reductions},
            {"reshape-by-keepdims", {"Unsqueeze", "Squeeze", "Reshape", "Flatten"}, reshape_by_keepdims}};
      }};
}

}  // namespace regraft::passes
