// Runs of Slices, of Splits and of Pads become one node, and a Slice undoes a Pad.
#include <limits>

#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/passes/chains/family.h"
#include "regraft/passes/chains/pieces.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

// An end from here on means the end of the axis, and products of smaller numbers do not overflow.
constexpr int64_t kFar = std::numeric_limits<int32_t>::max();

// One axis of a Slice, as it is written.
struct Cut {
  int64_t axis = 0;
  int64_t start = 0;
  int64_t end = 0;
  int64_t step = 1;
};

std::optional<std::vector<Cut>> fixed_cuts(const Node& slice, std::span<const SliceAxis> axes) {
  const auto starts = known_ints(slice.operand(1));
  const auto ends = known_ints(slice.operand(2));
  if (!starts || !ends) return std::nullopt;
  std::vector<Cut> cuts;
  cuts.reserve(axes.size());
  for (size_t k = 0; k < axes.size(); ++k) cuts.push_back({axes[k].axis, (*starts)[k], (*ends)[k], axes[k].step});
  return cuts;
}

std::optional<Cut> composed_for_size(const SliceAxis& first, const SliceAxis& second) {
  const int64_t step = first.step * second.step;
  const auto start = (first.start + second.start * first.step).constant();
  const auto length = second.length.constant();
  if (!start || !length) return std::nullopt;
  if (*length == 0) return Cut{first.axis};
  const int64_t end = *start + (*length - 1) * step + (step > 0 ? 1 : -1);
  return Cut{first.axis, *start, end < 0 ? Interval().min : end, step};
}

std::optional<Cut> composed_for_any_size(const Cut& first, const Cut& second) {
  constexpr Interval kFromFront{0, kFar - 1};
  if (first.step < 0 || second.step < 0 || !kFromFront.contains(first.start) || !kFromFront.contains(second.start)) {
    return std::nullopt;
  }
  Cut cut{first.axis, first.start + second.start * first.step, first.end, first.step * second.step};
  if (second.end >= kFar) return cut;
  if (second.end >= 0 && first.end >= 0) {
    cut.end = std::min(first.end, first.start + second.end * first.step);
    return cut;
  }
  const bool ends_from_back = first.end >= kFar || (first.end < 0 && first.end > -kFar);
  if (second.end >= 0 || second.end < -kFar || first.step != 1 || !ends_from_back) return std::nullopt;
  cut.end = second.end + std::min<int64_t>(first.end, 0);
  return cut;
}

Value* slice_by(Patch& patch, Value* data, std::span<const Cut> cuts) {
  Values operands{data};
  for (const auto field : {&Cut::start, &Cut::end, &Cut::axis, &Cut::step}) {
    Ints column;
    for (const Cut& cut : cuts) column.push_back(cut.*field);
    operands.push_back(patch.list(column));
  }
  if (std::ranges::all_of(cuts, [](const Cut& cut) { return cut.step == 1; })) operands.pop_back();
  return patch.add("Slice", operands);
}

// With bounds that are known only at run time, one Concat takes the place of the Slice, which copied far more.
Outcome merge_computed_slices(Node& node, const Node& inner, std::span<const SliceAxis> axes, Patch& patch) {
  Ints listed;
  Ints steps;
  for (const SliceAxis& one : axes) {
    if (std::ranges::contains(listed, one.axis)) return declined("both cut one axis, at bounds that are not constants");
    listed.push_back(one.axis);
    steps.push_back(one.step);
  }
  Values operands{inner.operand(0)};
  int computed = 0;
  for (const size_t k : {1, 2}) {
    auto bounds = known_ints(inner.operand(k));
    const auto more = known_ints(node.operand(k));
    if (bounds && more) {
      bounds->append_range(*more);
      operands.push_back(patch.list(*bounds));
      continue;
    }
    const bool are_i64 =
        inner.operand(k)->element_type() == ElementType::I64 && node.operand(k)->element_type() == ElementType::I64;
    if (++computed > 1 || !are_i64 || !inner.output()->has_one_use()) return declined("it would take more nodes");
    operands.push_back(patch.add("Concat", {inner.operand(k), node.operand(k)}, {{"axis", int64_t{0}}}));
  }
  operands.append_range(Values{patch.list(listed), patch.list(steps)});
  return replace_with(node, patch.add("Slice", operands), patch);
}

Outcome merge_slices(Node& node, Patch& patch) {
  const Node* inner = node.operand(0)->produced_by("Slice");
  if (!inner) return declined();
  // Three or more Slices of one tensor are better off as a Split.
  const auto is_slice = [](const Use& use) { return use.user() && use.user()->is("Slice"); };
  const auto& uses = inner->output()->uses();
  if (uses.size() > 2 || !std::ranges::all_of(uses, is_slice)) return declined("the first Slice has other readers");
  auto first = slice_axes(*inner);
  const auto second = slice_axes(node);
  if (!first || !second) return declined("the axes or the steps are not known");
  auto cuts = fixed_cuts(*inner, *first);
  const auto more = fixed_cuts(node, *second);
  if (!cuts || !more) {
    first->append_range(*second);
    return merge_computed_slices(node, *inner, *first, patch);
  }
  for (size_t k = 0; k < more->size(); ++k) {
    const Cut& cut = (*more)[k];
    const size_t twin = std::ranges::find(*first, cut.axis, &SliceAxis::axis) - first->begin();
    if (twin == first->size()) {
      cuts->push_back(cut);
      continue;
    }
    constexpr Interval kSteps{-kFar, kFar};
    if (!kSteps.contains(cut.step) || !kSteps.contains((*cuts)[twin].step)) return declined("a step is too long");
    auto both = composed_for_any_size((*cuts)[twin], cut);
    if (!both) both = composed_for_size((*first)[twin], (*second)[k]);
    if (!both) return declined("no one Slice does both for every size");
    (*cuts)[twin] = *both;
  }
  return replace_with(node, slice_by(patch, inner->operand(0), *cuts), patch);
}

// Nothing unless it only adds, and lists every axis.
std::optional<Ints> added_pads(const Node* pad) {
  const auto pads = pad && !pad->operand(3) ? known_ints(pad->operand(1)) : std::nullopt;
  return pads && std::ranges::all_of(*pads, [](int64_t width) { return width >= 0; }) ? pads : std::nullopt;
}

Outcome drop_sliced_pad(Node& node, Patch& patch) {
  const Node* pad = node.operand(0)->produced_by("Pad");
  const auto pads = added_pads(pad);
  const auto axes = pads ? slice_axes(node) : std::nullopt;
  if (!axes) return declined();
  const auto skips_pad = [&](const SliceAxis& one) { return one.step == 1 && one.start == (*pads)[one.axis]; };
  if (node.output()->shape() != pad->operand(0)->shape() || !std::ranges::all_of(*axes, skips_pad)) {
    return declined("it does not cut off just the padding");
  }
  return replace_with(node, pad->operand(0), patch);
}

Outcome merge_pads(Node& node, Patch& patch) {
  const Node* inner = node.operand(0)->produced_by("Pad");
  auto pads = added_pads(inner);
  const auto more = pads ? added_pads(&node) : std::nullopt;
  if (!more || more->size() != pads->size() || !inner->output()->has_one_use()) return declined();
  if (node.attribute<std::string>("mode") != "constant" || node.attributes() != inner->attributes() ||
      node.operand(2) != inner->operand(2)) {
    return declined("they do not pad with one constant");
  }
  Shape total;
  for (size_t k = 0; k < pads->size(); ++k) total.push_back(Dim((*pads)[k]) + (*more)[k]);
  pads = to_ints(total);
  if (!pads) return declined();
  return replace_with(node, patch.add("Pad", {inner->operand(0), patch.list(*pads), node.operand(2)}), patch);
}

Outcome merge_splits(Node& node, Patch& patch) {
  const Node* inner = node.operand(0)->produced_by("Split");
  if (!inner || !node.operand(0)->has_one_use() || !node.output()->shape()) return declined();
  const int64_t axis = axis_of(node);
  if (axis != axis_of(*inner)) return declined("they split different axes");
  Values parts(inner->outputs().begin(), inner->outputs().end());
  parts.insert_range(parts.erase(std::ranges::find(parts, node.operand(0))), node.outputs());
  Shape lengths;
  for (const Value* part : parts) lengths.push_back((*part->shape())[axis]);
  const auto sizes = to_ints(lengths);
  if (!sizes) return declined("the sizes are not constants");
  const Node& split = patch.add_node("Split", {inner->operand(0), patch.list(*sizes)}, {{"axis", axis}}, parts.size());
  for (size_t k = 0; k < parts.size(); ++k) patch.replace(parts[k], split.output(k));
  return applied();
}

}  // namespace

Pass slice_chains() {
  return {.name = "slice-chains",
          .summary = "Merge consecutive Slices, Splits and Pads",
          .after = {"shape-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"merge-slices", {"Slice"}, merge_slices},
                                        {"drop-sliced-pad", {"Slice"}, drop_sliced_pad},
                                        {"merge-pads", {"Pad"}, merge_pads},
                                        {"merge-splits", {"Split"}, merge_splits}};
          }};
}

}  // namespace regraft::passes
