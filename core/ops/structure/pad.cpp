// Ops that keep part of a tensor and fill in the rest: Pad, CenterCropPad and Trilu.
#include <algorithm>

#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

// For each axis. A negative amount crops.
struct Padding {
  Shape before;
  Shape after;
};

Padding padding_of(size_t rank, const Shape& pads, const Ints& axes) {
  require(pads.size() == 2 * axes.size(), "there are {} pads for {} axes", pads.size(), axes.size());
  Padding padding{Shape(rank), Shape(rank)};
  for (size_t k = 0; k < axes.size(); ++k) {
    const int64_t axis = normalize_axis(axes[k], rank);
    padding.before[axis] = pads[k];
    padding.after[axis] = pads[axes.size() + k];
  }
  return padding;
}

Shape padded(Shape shape, const Padding& padding) {
  for (size_t k = 0; k < shape.size(); ++k) shape[k] = shape[k] + padding.before[k] + padding.after[k];
  require_sizes(shape, "a cropped size");
  return shape;
}

std::optional<Padding> inferred_padding(const Node& pad, size_t rank) {
  const auto axes = pad.operand(3) ? known_ints(pad.operand(3)) : identity_permutation(rank);
  if (!axes) return std::nullopt;
  return padding_of(rank, known_dims(pad.operand(1)).value_or(unknown_sizes(2 * axes->size())), *axes);
}

void infer_pad(const Node& node, std::span<Facts> out) {
  if (const Shape* input = inherit_element_type(node, out)) {
    const auto padding = inferred_padding(node, input->size());
    out[0].type.shape = padding ? padded(*input, *padding) : unknown_sizes(input->size());
    trace_contents(node, out, {0, 2});
  } else if (const auto pads = known_dims(node.operand(1)); pads && !node.operand(3)) {
    out[0].type.shape = unknown_sizes(pads->size() / 2);
  }
}

// Moves element i of each axis to i + shift, where that lies within the result.
void copy_shifted(Mover& result, const Ints& shape, const Tensor& data, const Ints& shifts) {
  View to{0, strides_of(shape)};
  View from{0, strides_of(data.shape())};
  Ints sizes;
  for (size_t k = 0; k < shape.size(); ++k) {
    const int64_t skipped = std::clamp<int64_t>(shifts[k], 0, shape[k]);
    const int64_t cropped = -std::clamp<int64_t>(shifts[k], -data.shape()[k], 0);
    sizes.push_back(std::min(shape[k] - skipped, data.shape()[k] - cropped));
    if (sizes.back() == 0) return;
    to.offset += skipped * to.strides[k];
    from.offset += cropped * from.strides[k];
  }
  result.copy_block(sizes, to, Source(data), from);
}

// Where an edge, wrap or reflect pad takes position `at` from, in an axis of `size` elements.
int64_t source_position(std::string_view mode, int64_t at, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(at, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const int64_t phase = (at % period + period) % period;
  return phase < size ? phase : period - phase;
}

// As in ONNX Runtime, the axis is cropped first and then padded with what is left.
Ints source_positions(const Call& call, int64_t size, int64_t before, int64_t after) {
  const auto& mode = call.attribute<std::string>("mode");
  const int64_t first = -std::clamp<int64_t>(before, -size, 0);
  const int64_t kept = size - first + std::clamp<int64_t>(after, -size, 0);
  require(kept > 0, "no elements are left to pad with");
  const int64_t widest = std::max(before, after);
  if (mode != "edge" && widest > 0 && kept < size) call.not_portable("cropping and padding one axis");
  if (mode == "reflect" && widest >= kept) call.not_portable("reflecting more than the whole axis");
  reserve_work(call, size + before + after);
  Ints positions(size + before + after);
  for (int64_t k = 0; k < std::ssize(positions); ++k) {
    positions[k] = first + source_position(mode, k - std::max<int64_t>(before, 0), kept);
  }
  return positions;
}

Padding given_padding(const Call& call) {
  const size_t rank = call.tensor(0).rank();
  const Ints axes = call.has(3) ? list_operand(call, 3) : identity_permutation(rank);
  std::vector<bool> is_listed(rank);
  for (const int64_t axis : axes) {
    if (is_listed[normalize_axis(axis, rank)]) call.not_portable("an axis that is listed twice");
    is_listed[normalize_axis(axis, rank)] = true;
  }
  return padding_of(rank, to_shape(call.tensor(1).to_ints()), axes);
}

std::vector<Data> run_pad(const Call& call) {
  constexpr std::string_view kModes[] = {"constant", "edge", "reflect", "wrap"};
  const auto& mode = call.attribute<std::string>("mode");
  require(std::ranges::contains(kModes, mode), "there is no mode '{}'", mode);
  Tensor data = call.tensor(0);
  const Padding padding = given_padding(call);
  const Ints shape = fixed(padded(shape_of(data), padding));
  const Ints before = *to_ints(padding.before);
  const Ints after = *to_ints(padding.after);
  if (mode == "constant" || element_count(shape) == 0) {
    Mover result(call, data.type(), shape);
    if (mode == "constant" && call.has(2)) result.fill(call.tensor(2));
    copy_shifted(result, shape, data, before);
    return {std::move(result).finish()};
  }
  for (size_t k = 0; k < shape.size(); ++k) {
    if (before[k] == 0 && after[k] == 0) continue;
    data = slices_at(call, data, k, source_positions(call, data.shape()[k], before[k], after[k]));
  }
  return {data};
}

bool pad_can_fail(const Node& node) {
  const auto& input = required_operand(node, 0).shape();
  if (!input || input->empty() || !is_list_of_sizes(node.operand(1))) return true;
  if (node.operand(2) && known_count(node.operand(2)) != 1) return true;
  if (node.operand(3) && node.operand(3)->rank() != 1) return true;
  return node.attribute<std::string>("mode") != "constant" || !inferred_padding(node, input->size());
}

Ints centred_axes(const Node& node, size_t rank) {
  return normalize_axes(node.attributes().get_or("axes", identity_permutation(rank)), rank);
}

Shape centred(const Node& node, Shape shape, const Shape& sizes) {
  const Ints axes = centred_axes(node, shape.size());
  require(sizes.size() == axes.size(), "there are {} sizes for {} axes", sizes.size(), axes.size());
  require_sizes(sizes, "a size");
  for (size_t k = 0; k < axes.size(); ++k) shape[axes[k]] = sizes[k];
  return shape;
}

void infer_center_crop_pad(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  if (!input) return;
  const Shape unknown = unknown_sizes(centred_axes(node, input->size()).size());
  out[0].type.shape = centred(node, *input, known_dims(node.operand(1)).value_or(unknown));
}

std::vector<Data> run_center_crop_pad(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Ints shape = fixed(centred(call.node(), shape_of(data), to_shape(list_operand(call, 1))));
  Ints shifts(shape.size());
  for (size_t k = 0; k < shape.size(); ++k) shifts[k] = (shape[k] - data.shape()[k]) / 2;
  Mover result(call, data.type(), shape);
  copy_shifted(result, shape, data, shifts);
  return {std::move(result).finish()};
}

void infer_trilu(const Node& node, std::span<Facts> out) {
  infer_like_input(node, out);
  trace_contents(node, out);
}

std::vector<Data> run_trilu(const Call& call) {
  const Tensor& data = call.tensor(0);
  require(data.rank() >= 2, "the operand must have at least two axes");
  const int64_t rows = data.shape()[data.rank() - 2];
  const int64_t columns = data.shape().back();
  const int64_t diagonal = std::clamp(call.has(1) ? int_operand(call, 1) : 0, -rows, columns);
  const bool is_upper = call.attribute<int64_t>("upper") != 0;
  Mover result(call, data.type(), data.shape());
  const Source source(data);
  for (int64_t line = 0; line * columns < data.count(); ++line) {
    const int64_t edge = std::clamp<int64_t>(line % rows + diagonal + !is_upper, 0, columns);
    const int64_t first = line * columns + (is_upper ? edge : 0);
    result.copy(first, source, first, is_upper ? columns - edge : edge);
  }
  return {std::move(result).finish()};
}

bool trilu_can_fail(const Node& node) {
  const Value* diagonal = node.operand(1);
  return required_operand(node, 0).rank() < 2 || (diagonal && (known_count(diagonal) != 1 || diagonal->rank() > 1));
}

}  // namespace

void add_pad_ops(Definitions& all) {
  all.push_back({"Pad", infer_pad, run_pad, pad_can_fail});
  all.push_back({"CenterCropPad", infer_center_crop_pad, run_center_crop_pad});
  all.push_back({"Trilu", infer_trilu, run_trilu, trilu_can_fail});
}

}  // namespace regraft::ops
