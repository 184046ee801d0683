// Concat and Split.
#include "regraft/core/ops/structure/concat.h"

#include <algorithm>
#include <numeric>

#include "regraft/core/deferred.h"
#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

Dim sum(std::span<const Dim> sizes) { return std::ranges::fold_left(sizes, Dim(0), std::plus()); }

bool has_elements(const Shape& shape) {
  return std::ranges::all_of(shape, [](const Dim& size) { return size.range().min > 0; });
}

// The result's size on an axis other than the joined one. ONNX Runtime does not check that of an empty part: it takes
// the size from the first part with elements, or from the first of all.
Dim shared_size(std::span<const Shape> parts, size_t axis) {
  std::optional<Dim> size;
  for (const Shape& part : parts) {
    if (!has_elements(part)) continue;
    if (size) require_equal(*size, part[axis], "the sizes of the parts");
    if (!size || part[axis].constant()) size = part[axis];
  }
  if (size) return *size;
  const auto agrees = [&](const Shape& part) {
    return part[axis] == parts[0][axis] || std::ranges::contains(part, Dim(0));
  };
  return std::ranges::all_of(parts, agrees) ? parts[0][axis] : Dim::unknown();
}

Shape joined(std::span<const Shape> parts, int64_t given_axis) {
  const size_t rank = parts[0].size();
  const size_t axis = normalize_axis(given_axis, rank);
  Shape result(rank);
  for (const Shape& part : parts) {
    require(part.size() == rank, "the parts have ranks {} and {}", rank, part.size());
    result[axis] = result[axis] + part[axis];
  }
  for (size_t k = 0; k < rank; ++k) {
    if (k != axis) result[k] = shared_size(parts, k);
  }
  return result;
}

void infer_concat(const Node& node, std::span<Facts> out) {
  inherit_element_type(node, out);
  std::optional<size_t> rank;
  for (size_t k = 0; k < node.operand_count(); ++k) {
    const Value& part = required_operand(node, k);
    if (part.element_type() != ElementType::Unknown) out[0].type.element = part.element_type();
    if (part.rank()) rank = part.rank();
  }
  if (!rank) return;
  std::vector<Shape> parts;
  for (const Value* part : node.operands()) parts.push_back(part->shape() ? *part->shape() : unknown_sizes(*rank));
  out[0].type.shape = joined(parts, node.attribute<int64_t>("axis"));
  std::vector<size_t> every_operand(parts.size());
  std::ranges::iota(every_operand, 0);
  trace_contents(node, out, every_operand);
}

std::vector<Data> run_concat(const Call& call) {
  std::vector<Tensor> parts;
  parts.reserve(call.inputs().size());
  for (size_t k = 0; k < call.inputs().size(); ++k) parts.push_back(call.tensor(k));
  return {join_along(call, std::move(parts), call.attribute<int64_t>("axis"))};
}

bool concat_can_fail(const Node& node) {
  std::optional<Shape> shared;
  for (size_t k = 0; k < node.operand_count(); ++k) {
    std::optional<Shape> others = required_operand(node, k).shape();
    if (!others) return true;
    (*others)[normalize_axis(node.attribute<int64_t>("axis"), others->size())] = 0;
    if (shared && others != shared) return true;
    shared = std::move(others);
  }
  return false;
}

// With no sizes given. Only with `num_outputs` may the last part be the smaller.
Shape even_parts(const Node& split, const Dim& length) {
  const int64_t count = std::ssize(split.outputs());
  const int64_t* asked = split.attributes().find<int64_t>("num_outputs");
  require(count > 0 && (!asked || *asked == count), "num_outputs differs from the number of outputs");
  if (!asked) return Shape(count, floor_div(length, count));
  Shape sizes(count, floor_div(length - 1, count) + 1);
  sizes.back() = length - sizes[0] * (count - 1);
  return sizes;
}

void check_parts(const Shape& sizes, const Dim& length) {
  require_sizes(sizes, "the size of a part");
  require_equal(sum(sizes), length, "the parts' total and the size of the axis");
}

// `given` is nothing where the operand's length is unknown. An empty one counts as absent.
Shape part_sizes(const Node& split, const std::optional<Shape>& given, const Dim& length) {
  Shape sizes = !given ? unknown_sizes(split.outputs().size()) : given->empty() ? even_parts(split, length) : *given;
  require(sizes.size() == split.outputs().size(), "there are {} sizes for {} outputs", sizes.size(),
          split.outputs().size());
  check_parts(sizes, length);
  return sizes;
}

Shape inferred_sizes(const Node& split, const Dim& length) {
  return part_sizes(split, split.operand(1) ? known_dims(split.operand(1)) : Shape(), length);
}

void infer_split(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out);
  if (!input) return;
  const int64_t axis = normalize_axis(node.attribute<int64_t>("axis"), input->size());
  const Shape sizes = inferred_sizes(node, (*input)[axis]);
  for (size_t k = 0; k < out.size(); ++k) out[k].type.shape.emplace(*input)[axis] = sizes[k];
  trace_contents(node, out);
}

std::vector<Data> run_split(const Call& call) {
  const Tensor& whole = call.tensor(0);
  const int64_t axis = normalize_axis(call.attribute<int64_t>("axis"), whole.rank());
  const Shape given = call.has(1) ? to_shape(list_operand(call, 1)) : Shape();
  const auto parts = split_along(call, whole, axis, *to_ints(part_sizes(call.node(), given, whole.shape()[axis])));
  return {parts.begin(), parts.end()};
}

bool split_can_fail(const Node& node) {
  const auto& input = required_operand(node, 0).shape();
  if (!input) return true;
  const Dim& length = (*input)[normalize_axis(node.attribute<int64_t>("axis"), input->size())];
  const Shape sizes = inferred_sizes(node, length);
  if (node.operand(1)) return !is_list_of_sizes(node.operand(1)) || sum(sizes) != length;
  // Runtimes and opsets differ on which uneven splits they take.
  return sizes[0] * std::ssize(sizes) != length;
}

}  // namespace

Tensor join_along(const Call& call, std::vector<Tensor> parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  std::vector<Shape> shapes;
  size_t bytes = 0;
  for (const Tensor& part : parts) {
    shapes.push_back(shape_of(part));
    bytes += part.byte_size();
  }
  const Ints shape = fixed(joined(shapes, axis));
  axis = normalize_axis(axis, shape.size());
  for (Tensor& part : parts) {
    Ints fitting = shape;
    fitting[axis] = part.shape()[axis];
    if (fitting == part.shape()) continue;
    require(element_count(fitting) == 0, "an empty part leaves a gap in the result");
    call.not_portable("an empty part of another shape");
    part = part.reshaped(std::move(fitting));
  }
  call.budget().allow_bytes(bytes);
  call.budget().spend(element_count(shape));
  return concatenated(parts, axis);
}

std::vector<Tensor> split_along(const Call& call, const Tensor& whole, size_t axis, const Ints& sizes) {
  check_parts(to_shape(sizes), whole.shape()[axis]);
  require(sum(to_shape(sizes)).constant(), "the parts are too large");
  if (sizes.size() == 1) return {whole};
  const Source source(whole);
  View view{0, strides_of(whole.shape())};
  Ints shape = whole.shape();
  std::vector<Tensor> parts;
  for (const int64_t size : sizes) {
    shape[axis] = size;
    parts.push_back(block_of(call, source, shape, view));
    view.offset += size * view.strides[axis];
  }
  return parts;
}

void add_concat_ops(Definitions& all) {
  all.push_back({"Concat", infer_concat, run_concat, concat_can_fail});
  all.push_back({"Split", infer_split, run_split, split_can_fail});
}

}  // namespace regraft::ops
