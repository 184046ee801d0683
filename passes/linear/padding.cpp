// A Pad before a window, or a crop after a ConvTranspose, becomes that node's own padding.
#include <algorithm>

#include "regraft/core/ops/math/window.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/passes/linear/affine.h"
#include "regraft/passes/linear/family.h"

namespace regraft::passes {

using namespace linear;

namespace {

std::optional<ops::Window> window_of(const Node& node) {
  if (const auto* kernel = node.attributes().find<Ints>("kernel_shape")) return ops::Window(node, *kernel);
  const auto weights = node.operand(1) ? node.operand(1)->type().fixed_shape() : std::nullopt;
  return weights ? std::optional(ops::Window(node, ops::spatial_sizes(*weights))) : std::nullopt;
}

// As the attribute lists them: the beginnings, and then the ends.
Ints pads_of(const ops::Window& window) {
  Ints pads(2 * window.rank());
  for (size_t k = 0; k < window.rank(); ++k) {
    pads[k] = window[k].pad_begin;
    pads[window.rank() + k] = window[k].pad_end;
  }
  return pads;
}

// In the same order. Nothing if the Pad crops, or touches the batch or the channels.
std::optional<Ints> spatial_pads(const Node& pad, size_t spatial_rank) {
  const auto amounts = known_ints(pad.operand(1));
  const auto axes = pad.operand(3) ? known_ints(pad.operand(3)) : identity_permutation(spatial_rank + 2);
  if (!amounts || !axes || amounts->size() != 2 * axes->size()) return std::nullopt;
  Ints pads(2 * spatial_rank);
  for (size_t k = 0; k < amounts->size(); ++k) {
    constexpr int64_t kLargest = int64_t{1} << 30;
    const int64_t amount = (*amounts)[k];
    const int64_t axis = normalize_axis((*axes)[k % axes->size()], spatial_rank + 2) - 2;
    if (amount < 0 || amount > kLargest || (axis < 0 && amount != 0)) return std::nullopt;
    if (axis >= 0) pads[k / axes->size() * spatial_rank + axis] = amount;
  }
  return pads;
}

// Whether the node's own padding counts as this Pad's does.
bool pads_alike(const Node& node, const Node& pad) {
  const Value* given = pad.operand(2);
  const auto fill = !given ? 0.0 : given->constant() ? given->constant()->splat() : std::nullopt;
  if (!node.is("MaxPool")) return fill == 0;
  return fill == -std::numeric_limits<double>::infinity() || (fill <= 0 && fill && pad.operand(0)->produced_by("Relu"));
}

void replace_with_padded(Value* result, const Node& node, Value* input, Attributes attributes, const Ints& pads,
                         Patch& patch) {
  attributes.erase("auto_pad");
  attributes.set("pads", pads);
  Values operands = node.operands();
  operands[0] = input;
  Node& padded = patch.add_node(node.op(), operands, std::move(attributes));
  padded.name = node.name;
  padded.metadata = node.metadata;
  patch.replace(result, padded.output());
}

Outcome pad_into_window(Node& node, Patch& patch) {
  const Node* pad = node.operand(0)->produced_by("Pad");
  if (!pad || node.outputs().size() != 1) return declined();
  if (pad->attribute<std::string>("mode") != "constant" || !pads_alike(node, *pad)) {
    return declined("the Pad fills in other values than the window's own padding would");
  }
  const auto window = window_of(node);
  if (!window || window->pads_to_same() || node.attributes().get_or<int64_t>("ceil_mode", 0) != 0) {
    return declined("the window's padding depends on the size of its input");
  }
  const size_t rank = window->rank();
  auto pads = spatial_pads(*pad, rank);
  if (!pads) return declined("the Pad does not just add fixed amounts to spatial axes");
  const Ints own = pads_of(*window);
  Attributes attributes = node.attributes();
  if (node.is("AveragePool")) {
    if (attributes.get_or<int64_t>("count_include_pad", 0) == 0 && std::ranges::max(own) > 0) {
      return declined("the pool leaves its own padding out of the average");
    }
    attributes.set("count_include_pad", int64_t{1});
  }
  std::ranges::transform(*pads, own, pads->begin(), std::plus());
  const auto& shape = pad->operand(0)->shape();
  for (size_t k = 0; k < rank && !node.is("Conv"); ++k) {
    if (std::max((*pads)[k], (*pads)[rank + k]) >= (*window)[k].kernel || (*window)[k].dilation != 1) {
      return declined("a window of the pool could hold nothing but padding");
    }
    if (!shape || shape->size() != rank + 2 || (*shape)[k + 2].range().min < 1) {
      return declined("the input may be empty, and a pool takes that only after the Pad");
    }
  }
  replace_with_padded(node.output(), node, pad->operand(0), std::move(attributes), *pads, patch);
  return applied();
}

Outcome crop_into_conv_transpose(Node& slice, Patch& patch) {
  const Node* node = slice.operand(0)->produced_by("ConvTranspose");
  if (!node) return declined();
  if (!node->output()->has_one_use()) return declined("the whole result has other users");
  const auto window = window_of(*node);
  const auto axes = slice_axes(slice);
  if (!window || !axes || window->pads_to_same() || node->attributes().has("output_shape")) return declined();
  Ints pads = pads_of(*window);
  for (const SliceAxis& cut : *axes) {
    const auto before = cut.start.constant();
    const auto after = ((*node->output()->shape())[cut.axis] - cut.start - cut.length).constant();
    if (cut.axis < 2 || cut.step != 1 || !before || !after || cut.length.range().min < 1) {
      return declined("the Slice does not just take fixed amounts off spatial axes and leave something");
    }
    pads.at(cut.axis - 2) += *before;
    pads.at(window->rank() + cut.axis - 2) += *after;
  }
  replace_with_padded(slice.output(), *node, node->operand(0), node->attributes(), pads, patch);
  return applied();
}

}  // namespace

Pass window_padding() {
  return {.name = "window-padding",
          .summary = "Fold a Pad into the Conv or pool after it, and a crop into the ConvTranspose before it",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"pad-into-window", {"Conv", "AveragePool", "MaxPool"}, pad_into_window},
                                        {"crop-into-conv-transpose", {"Slice"}, crop_into_conv_transpose}};
          }};
}

}  // namespace regraft::passes
