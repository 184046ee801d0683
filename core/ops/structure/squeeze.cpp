// Flatten, Squeeze and Unsqueeze.
#include <algorithm>

#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/reshape.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft {
namespace ops {
namespace {

Shape flattened(const Node& node, const Shape& input) {
  const auto given = node.attribute<int64_t>("axis");
  const int64_t axis = given == std::ssize(input) ? given : normalize_axis(given, input.size());
  return {product(std::span(input).first(axis)), product(std::span(input).subspan(axis))};
}

void infer_flatten(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  out[0].type.shape = input ? flattened(node, *input) : unknown_sizes(2);
  if (node.attribute<int64_t>("axis") == 0) out[0].type.shape->front() = 1;
  out[0].contents = node.operand(0)->facts.contents;
}

std::vector<Data> run_flatten(const Call& call) {
  return {call.tensor(0).reshaped(fixed(flattened(call.node(), shape_of(call.tensor(0)))))};
}

bool flatten_can_fail(const Node& node) { return !required_operand(node, 0).shape() || fails_unless_ranked(node); }

// ONNX Runtime lets a Squeeze list an axis twice.
Ints listed_axes(const Ints& given, size_t rank) {
  Ints axes;
  for (const int64_t axis : given) axes.push_back(normalize_axis(axis, rank));
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return axes;
}

std::optional<Ints> axes_of_size_one(const Shape& input) {
  Ints axes;
  for (int64_t k = 0; k < std::ssize(input); ++k) {
    if (input[k] == 1) {
      axes.push_back(k);
    } else if (!provably_different(input[k], 1)) {
      return std::nullopt;
    }
  }
  return axes;
}

std::optional<Ints> removed_axes(const Node& squeeze) {
  const auto& input = required_operand(squeeze, 0).shape();
  if (!input) return std::nullopt;
  if (!squeeze.operand(1)) return axes_of_size_one(*input);
  const auto given = known_ints(squeeze.operand(1));
  // An empty list means no axis in the spec, and every axis of size 1 in ONNX Runtime.
  if (!given || (given->empty() && axes_of_size_one(*input) != Ints())) return std::nullopt;
  return listed_axes(*given, input->size());
}

Shape squeezed(Shape shape, const Ints& axes) {
  for (size_t k = axes.size(); k-- > 0;) {
    const Dim& size = shape[axes[k]];
    if (provably_different(size, 1)) fail("axis {} has size {}, not 1", axes[k], size.to_string());
    shape.erase(shape.begin() + axes[k]);
  }
  return shape;
}

void infer_squeeze(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  if (const auto axes = removed_axes(node)) {
    out[0].type.shape = squeezed(*input, *axes);
  } else if (input && !input->empty() && known_count(node.operand(1)) == 1) {
    out[0].type.shape = unknown_sizes(input->size() - 1);
  }
  out[0].contents = node.operand(0)->facts.contents;
}

std::vector<Data> run_squeeze(const Call& call) {
  const Tensor& data = call.tensor(0);
  Ints axes = call.has(1) ? listed_axes(list_operand(call, 1), data.rank()) : Ints();
  if (axes.empty()) {
    axes = *axes_of_size_one(shape_of(data));
    if (call.has(1) && !axes.empty()) call.not_portable("an empty list of axes");
  }
  return {data.reshaped(fixed(squeezed(shape_of(data), axes)))};
}

bool squeeze_can_fail(const Node& node) {
  if (!node.operand(1)) return false;
  const auto axes = removed_axes(node);
  return !axes || node.operand(1)->rank() != 1 ||
         std::ranges::any_of(*axes, [&](int64_t axis) { return (*node.operand(0)->shape())[axis] != 1; });
}

Ints inserted_axes(const Ints& given, size_t input_rank) {
  Ints axes = normalize_axes(given, input_rank + given.size());
  std::ranges::sort(axes);
  return axes;
}

Shape unsqueezed(Shape shape, const Ints& given) {
  for (const int64_t axis : inserted_axes(given, shape.size())) shape.insert(shape.begin() + axis, 1);
  return shape;
}

void infer_unsqueeze(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  const auto given = known_dims(node.operand(1));
  if (!input || !given) return;
  const auto axes = to_ints(*given);
  out[0].type.shape = axes ? unsqueezed(*input, *axes) : unknown_sizes(input->size() + given->size());
  out[0].contents = node.operand(0)->facts.contents;
}

std::vector<Data> run_unsqueeze(const Call& call) {
  const Tensor& data = call.tensor(0);
  require(call.tensor(1).rank() <= 1, "the axes must be a vector");
  return {data.reshaped(fixed(unsqueezed(shape_of(data), call.tensor(1).to_ints())))};
}

bool unsqueeze_can_fail(const Node& node) { return !squeezed_axes(node) || node.operand(1)->rank() > 1; }

}  // namespace

void add_squeeze_ops(Definitions& all) {
  all.push_back({"Flatten", infer_flatten, run_flatten, flatten_can_fail});
  all.push_back({"Squeeze", infer_squeeze, run_squeeze, squeeze_can_fail});
  all.push_back({"Unsqueeze", infer_unsqueeze, run_unsqueeze, unsqueeze_can_fail});
}

}  // namespace ops

std::optional<Ints> squeezed_axes(const Node& node) {
  try {
    if (node.is("Squeeze")) return ops::removed_axes(node);
    const auto rank = required_operand(node, 0).rank();
    const auto given = known_ints(node.operand(1));
    if (rank && given) return ops::inserted_axes(*given, *rank);
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace regraft
