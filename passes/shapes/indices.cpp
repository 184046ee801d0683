// Checks, clamps and lookups that are settled by what is known of a tensor of positions.
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/elements.h"
#include "regraft/passes/shapes/family.h"
#include "regraft/passes/shapes/sizes.h"

namespace regraft::passes {
namespace {

bool is_below(const Bounds& a, const Bounds& b) { return provably_less(a.high, b.low); }
bool is_at_most(const Bounds& a, const Bounds& b) { return provably_less_equal(a.high, b.low); }

std::optional<bool> verdict_of(const Node& node) {
  Bounds a = bounds_of(*node.operand(0));
  Bounds b = bounds_of(*node.operand(1));
  if (node.is("Equal")) return is_below(a, b) || is_below(b, a) ? std::optional(false) : std::nullopt;
  if (node.is("Greater") || node.is("LessOrEqual")) std::swap(a, b);
  if (!is_below(a, b) && !is_at_most(b, a)) return std::nullopt;
  return is_below(a, b) == (node.is("Less") || node.is("Greater"));
}

//   GreaterOrEqual(Range(0, n, 1), 0)   =>   ConstantOfShape([n], value=true)
Outcome settle_comparison(Node& node, Patch& patch) {
  const auto& shape = node.output()->shape();
  if (!is_integer(node.operand(0)->element_type()) || !shape) return declined();
  const auto verdict = verdict_of(node);
  if (!verdict) return declined("the operands' bounds overlap");
  SizeBuilder builder(patch, node.graph());
  for (Value* operand : node.operands()) builder.measure(operand);
  if (!builder.can_build(*shape)) return declined("the result's shape cannot be computed");
  return replace_with(node, patch.add("Expand", {patch.constant(Tensor::scalar(*verdict)), builder.list(*shape)}),
                      patch);
}

Outcome drop_settled_clamp(Node& node, Patch& patch) {
  if (!is_integer(node.output()->element_type()) || node.operand_count() > 2) return declined();
  for (size_t k = 0; k < node.operand_count(); ++k) {
    Value* kept = node.operand(k);
    if (!kept->shape() || kept->shape() != node.output()->shape()) continue;
    const Bounds own = bounds_of(*kept);
    const Bounds limit = node.operand_count() == 2 ? bounds_of(*node.operand(1 - k)) : Bounds{0, 0};
    if (node.is("Min") ? is_at_most(own, limit) : is_at_most(limit, own)) return replace_with(node, kept, patch);
  }
  return declined("an element may lie beyond the limit");
}

// The sizes of a grid whose every entry is its own coordinates.
std::optional<Shape> own_positions(const Value& indices) {
  const auto grid = grid_of(indices);
  return grid && grid->starts_at_origin() ? std::optional(grid->sizes) : std::nullopt;
}

// PyTorch writes `x[:, :] = y` so.
Outcome drop_whole_scatter(Node& node, Patch& patch) {
  const auto& shape = node.output()->shape();
  if (node.attribute<std::string>("reduction") != "none") return declined("it combines old and new elements");
  if (!shape || shape != node.operand(2)->shape() || !own_positions(*node.operand(1))) {
    return declined("it may leave elements as they are, or reorder them");
  }
  return replace_with(node, node.operand(2), patch);
}

// A mask that is looked up at every (row, position) is a corner of itself.
Outcome slice_for_grid(Node& node, Patch& patch) {
  Value* data = node.operand(0);
  const auto& shape = node.output()->shape();
  const auto sizes =
      shape && node.attribute<int64_t>("batch_dims") == 0 ? own_positions(*node.operand(1)) : std::nullopt;
  if (!sizes) return declined("the indices are not a grid of their own positions");
  if (shape == data->shape()) return replace_with(node, data, patch);
  SizeBuilder builder(patch, node.graph());
  builder.measure(data);
  if (!builder.can_build(*shape) || (!node.operand(1)->has_one_use() && !node.operand(1)->constant())) {
    return declined("a Slice would save nothing");
  }
  Value* corner = patch.add("Slice", {data, patch.list(Ints(sizes->size())), builder.list(*sizes)});
  if (corner->shape() == shape) return replace_with(node, corner, patch);
  // An empty grid may be longer than the data along its other axes.
  return replace_with(node, patch.add("Reshape", {corner, builder.list(*shape)}, {{"allowzero", int64_t{1}}}), patch);
}

Outcome drop_gather_of_range(Node& node, Patch& patch) {
  const Value& indices = *node.operand(1);
  if (indices.constant() || indices.rank() != 1 || !node.output()->shape()) return declined();
  const bool is_whole = node.output()->shape() == node.operand(0)->shape() && counts_from(indices, 0) == 0;
  return is_whole ? replace_with(node, node.operand(0), patch) : declined();
}

// Position embeddings are looked up at a stretch of a list of all positions.
//
//   Gather(table, Slice([[0, 1, ...]], starts, ends, axes))   =>   Slice([table], starts, ends, axes)
Outcome slice_table(Node& node, Patch& patch) {
  const Tensor* table = node.operand(0)->constant();
  const Node* slice = node.operand(1)->produced_by("Slice");
  const Tensor* positions = table && slice ? slice->operand(0)->constant() : nullptr;
  if (!positions || node.attribute<int64_t>("axis") != 0 || table->rank() == 0) return declined();
  if (positions->count() != table->shape()[0] || !is_identity(positions->to_ints())) {
    return declined("the list is not that of all rows, in order");
  }
  const auto cuts = slice_axes(*slice);
  if (!cuts || !node.operand(0)->has_one_use())
    return declined("the table has other readers, or the axes are not known");
  Ints shape = positions->shape();
  shape.append_range(std::span(table->shape()).subspan(1));
  Ints axes;
  for (const SliceAxis& cut : *cuts) axes.push_back(cut.axis);
  Value* listed = patch.constant(Tensor::from_ints(slice->operand(1)->element_type(), {std::ssize(axes)}, axes));
  const Values operands{patch.constant(table->reshaped(shape)), slice->operand(1), slice->operand(2), listed,
                        slice->operand(4)};
  return replace_with(node, patch.add("Slice", operands), patch);
}

}  // namespace

Pass known_indices() {
  return {.name = "known-indices",
          .summary = "Remove the checks, clamps and lookups that ranges of positions settle",
          .after = {"shape-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{
                {"settle-comparison", {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}, settle_comparison},
                {"drop-settled-clamp", {"Min", "Max", "Abs", "Relu"}, drop_settled_clamp},
                {"drop-whole-scatter", {"ScatterND"}, drop_whole_scatter},
                {"slice-for-grid", {"GatherND"}, slice_for_grid},
                {"slice-table", {"Gather"}, slice_table},
                {"drop-gather-of-range", {"Gather"}, drop_gather_of_range}};
          }};
}

}  // namespace regraft::passes
