// Exporters normalize groups of channels by reshaping each group into one:
//
//   Reshape(InstanceNormalization(Reshape(x, [N, groups, -1])), shape(x)) * scale + bias
#include "regraft/passes/composites/family.h"
#include "regraft/passes/composites/making.h"
#include "regraft/passes/composites/terms.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

// Takes the Mul or Add of one constant for each channel that follows `y`, if there is one, and moves `y` past it.
Value* take_per_channel(Patch& patch, Value*& y, std::string_view op, int64_t channels) {
  const Node* user = only_reader(*y);
  Value* constant = user && user->is(op) ? other_operand(*user, y) : nullptr;
  if (!constant || !constant->constant() || constant->rank() > y->rank()) return nullptr;
  const Ints& shape = constant->constant()->shape();
  const auto from_end = static_cast<int64_t>(*y->rank()) - 1;
  if (std::ssize(shape) < from_end || shape.end()[-from_end] != channels || element_count(shape) != channels) {
    return nullptr;
  }
  y = user->output();
  return patch.constant(constant->constant()->reshaped({channels}));
}

// A parameter of the inner norm, for each channel. Null if it is not a constant that is the same within each group.
Value* spread_over_channels(Patch& patch, const Node& norm, size_t index, int64_t groups, int64_t channels) {
  if (!norm.operand(index)) return filled(patch, norm.output(), 0, {channels});
  const Tensor* tensor = norm.operand(index)->constant();
  if (!tensor) return nullptr;
  if (const auto number = tensor->splat()) return filled(patch, norm.output(), *number, {channels});
  if (!norm.is("InstanceNormalization")) return nullptr;
  Ints group_of = identity_permutation(channels);
  for (int64_t& channel : group_of) channel /= channels / groups;
  return patch.add("Gather", {norm.operand(index), patch.list(group_of)});
}

Outcome fuse_group_norm(Node& norm, Patch& patch) {
  const Node* grouping = norm.operand(0)->produced_by("Reshape");
  const Node* ungrouping = norm.outputs().size() == 1 ? only_reader(*norm.output()) : nullptr;
  if (!grouping || !ungrouping || !ungrouping->is("Reshape")) return declined();
  Value* x = grouping->operand(0);
  Value* y = ungrouping->output();
  const auto& grouped = norm.operand(0)->shape();
  if (!grouped || grouped->size() < 3 || x->rank() < 3 || !y->shape()) return declined();
  if (norm.is("LayerNormalization") && normalize_axis(norm.attribute<int64_t>("axis"), grouped->size()) != 2) {
    return declined();
  }
  const Shape& shape = *x->shape();
  const int64_t channels = shape[1].constant().value_or(0);
  const int64_t groups = (*grouped)[1].constant().value_or(0);
  if (channels == 0 || groups == 0 || channels % groups != 0 || (*grouped)[0] != shape[0] ||
      given_data(*y->shape(), shape) != shape) {
    return declined("the Reshapes do not group the channels and restore them");
  }
  Value* scale = spread_over_channels(patch, norm, 1, groups, channels);
  Value* bias = spread_over_channels(patch, norm, 2, groups, channels);
  if (!scale || !bias) return declined("its scale or bias is not a constant for each group");
  if (Value* factor = take_per_channel(patch, y, "Mul", channels)) {
    scale = patch.add("Mul", {scale, factor});
    bias = patch.add("Mul", {bias, factor});
  }
  if (Value* shift = take_per_channel(patch, y, "Add", channels)) bias = patch.add("Add", {bias, shift});

  // ONNX defines the variance as a difference of moments, which in f32 can go below zero.
  const Attributes attributes{{"num_groups", groups},
                              {"stash_type", static_cast<int64_t>(ElementType::F64)},
                              {"epsilon", norm.attribute<float>("epsilon")}};
  std::vector<Extent> extents;
  extents.reserve(shape.size());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) extents.emplace_back(x, axis);
  const Values results = unless_empty(
      patch, norm.graph(), extents,
      [&](Graph& graph) {
        return Values{patch.add_node(graph, "GroupNormalization", {x, scale, bias}, attributes).output()};
      },
      [&](Graph&) { return Values{x}; });
  patch.replace(y, results[0]);
  return applied();
}

}  // namespace

Pass group_norms() {
  return {.name = "group-norms",
          .summary = "Fuse a norm between two Reshapes into GroupNormalization",
          .group = std::string(kCompositesGroup),
          // ONNX Runtime has no kernel for it, and runs its definition more slowly than the plain spelling.
          .is_default = false,
          .rewrites = [](const PassOptions&) {
            return std::vector{fusion_into("GroupNormalization", "fuse-group-norm",
                                           {"InstanceNormalization", "LayerNormalization"}, fuse_group_norm)};
          }};
}

}  // namespace regraft::passes
