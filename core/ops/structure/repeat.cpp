// Expand and Tile.
#include <algorithm>

#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

Shape expanded(const Shape& input, const Shape& target) {
  require_sizes(target, "a size");
  return broadcast(input, target);
}

void infer_expand(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  const auto target = known_dims(node.operand(1));
  if (!input || !target) return;
  out[0].type.shape = expanded(*input, *target);
  trace_contents(node, out);
}

std::vector<Data> run_expand(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Ints shape = fixed(expanded(shape_of(data), to_shape(call.tensor(1).to_ints())));
  return {broadcast_to(call, data, shape)};
}

bool expand_can_fail(const Node& node) {
  const auto& input = required_operand(node, 0).shape();
  if (!input || !is_list_of_sizes(node.operand(1))) return true;
  const Shape target = *known_dims(node.operand(1));
  const auto agree = [](const Dim& a, const Dim& b) { return a == b || a == 1 || b == 1; };
  const auto [in_input, in_target] =
      std::mismatch(input->rbegin(), input->rend(), target.rbegin(), target.rend(), agree);
  return in_input != input->rend() && in_target != target.rend();
}

Shape tiled(Shape shape, const Shape& repeats) {
  require(repeats.size() == shape.size(), "there are {} repeats for rank {}", repeats.size(), shape.size());
  require_sizes(repeats, "a number of repeats");
  for (size_t k = 0; k < shape.size(); ++k) shape[k] = shape[k] * repeats[k];
  return shape;
}

void infer_tile(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  const auto repeats = known_dims(node.operand(1));
  if (!input && !repeats) return;
  out[0].type.shape =
      tiled(input ? *input : unknown_sizes(repeats->size()), repeats ? *repeats : unknown_sizes(input->size()));
  trace_contents(node, out);
}

std::vector<Data> run_tile(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Ints repeats = list_operand(call, 1);
  const Ints shape = fixed(tiled(shape_of(data), to_shape(repeats)));
  if (element_count(shape) == data.count()) return {data.reshaped(shape)};
  if (element_count(shape) == 0) return {Mover(call, data.type(), shape).finish()};
  // Each axis becomes two: which copy, and where in it.
  const Ints strides = strides_of(data.shape());
  Ints sizes;
  View view;
  for (size_t k = 0; k < repeats.size(); ++k) {
    sizes.insert(sizes.end(), {repeats[k], data.shape()[k]});
    view.strides.insert(view.strides.end(), {0, strides[k]});
  }
  return {block_of(call, Source(data), sizes, view).reshaped(shape)};
}

bool tile_can_fail(const Node& node) {
  const auto rank = required_operand(node, 0).rank();
  return !rank || !is_list_of_sizes(node.operand(1)) || known_count(node.operand(1)) != static_cast<int64_t>(*rank);
}

}  // namespace

void add_repeat_ops(Definitions& all) {
  all.push_back({"Expand", infer_expand, run_expand, expand_can_fail});
  all.push_back({"Tile", infer_tile, run_tile, tile_can_fail});
}

}  // namespace regraft::ops
