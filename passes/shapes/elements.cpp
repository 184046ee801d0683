#include "regraft/passes/shapes/elements.h"

#include "regraft/core/ops/operands.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

constexpr int kMaxSteps = 6;
// A larger constant is a weight, and is not read.
constexpr int64_t kMaxRead = 1 << 14;

// Each element of the result is one of the first operand.
bool only_picks(const Node& node) {
  return is_one_of(node, {"Reshape", "Unsqueeze", "Squeeze", "Flatten", "Transpose", "Expand", "Tile", "Slice", "Split",
                          "Gather", "GatherElements", "GatherND"});
}

const Tensor* small_constant(const Value& value) {
  return value.constant() && value.constant()->count() <= kMaxRead ? value.constant() : nullptr;
}

Bounds either(const Bounds& a, const Bounds& b) { return {min(a.low, b.low), max(a.high, b.high)}; }

// The limits of i64 stand for no bound, and sums that come near them may wrap.
bool fit_in(const Bounds& bounds, ElementType type) {
  const Interval range{bounds.low.range().min, bounds.high.range().max};
  return range.min != Interval().min && range.max != Interval().max && range_of(type).contains(range);
}

Bounds bounds_within(const Value& value, int steps);

std::optional<Bounds> bounds_from(const Node& node, int steps) {
  const auto of = [&](size_t operand) { return bounds_within(required_operand(node, operand), steps - 1); };
  if (only_picks(node)) return of(0);
  if (node.is("Where")) return either(of(1), of(2));
  if (node.is("Cast")) {
    const ElementType from = node.operand(0)->element_type();
    const bool is_whole = from == ElementType::Bool || (is_integer(from) && from != ElementType::U64);
    return is_whole ? std::optional(of(0)) : std::nullopt;
  }
  if (node.is("Range") && known_int(node.operand(2)) > 0) {
    return Bounds{known_dim(node.operand(0)), known_dim(node.operand(1)) - 1};
  }
  if (is_one_of(node, {"ArgMax", "ArgMin", "NonZero"})) return Bounds{0, kSizeRange.max};
  if (node.operand_count() != 2 || !is_one_of(node, {"Add", "Sub", "Min", "Max"})) return std::nullopt;
  const Bounds a = of(0);
  const Bounds b = of(1);
  if (node.is("Min")) return Bounds{min(a.low, b.low), min(a.high, b.high)};
  if (node.is("Max")) return Bounds{max(a.low, b.low), max(a.high, b.high)};
  if (!fit_in(a, ElementType::I64) || !fit_in(b, ElementType::I64)) return std::nullopt;
  return node.is("Add") ? Bounds{a.low + b.low, a.high + b.high} : Bounds{a.low - b.high, a.high - b.low};
}

Bounds bounds_within(const Value& value, int steps) {
  const ElementType type = value.element_type();
  if (type == ElementType::U64 || (!is_integer(type) && type != ElementType::Bool))
    return {Dim::unknown(), Dim::unknown()};
  if (value.facts.contents && value.facts.contents->size() == 1) return {known_dim(&value), known_dim(&value)};
  if (const Tensor* tensor = small_constant(value); tensor && tensor->count() > 0) {
    const auto [low, high] = std::ranges::minmax(tensor->to_ints());
    return {low, high};
  }
  const auto found = value.producer() && steps > 0 ? bounds_from(*value.producer(), steps) : std::nullopt;
  return found && fit_in(*found, type) ? *found : Bounds{range_of(type).min, range_of(type).max};
}

// The axis of `from` that a reshape to `to` keeps as `axis`.
std::optional<int64_t> axis_before_reshape(const Shape& from, const Shape& to, int64_t axis) {
  const Dim stride = product(std::span(to).subspan(axis + 1));
  for (int64_t k = 0; k < std::ssize(from); ++k) {
    if (from[k] == to[axis] && product(std::span(from).subspan(k + 1)) == stride) return k;
  }
  return std::nullopt;
}

// The element at `first`, if every `step`th one from there is that much above its index along the axis.
std::optional<int64_t> first_count(const Ints& elements, const Ints& shape, int64_t axis, int64_t first, int64_t step) {
  if (elements.empty() || !kSizeRange.contains(elements[first])) return std::nullopt;
  const int64_t stride = strides_of(shape)[axis];
  for (int64_t k = first; k < std::ssize(elements); k += step) {
    if (elements[k] != elements[first] + k / stride % shape[axis]) return std::nullopt;
  }
  return elements[first];
}

}  // namespace

std::optional<Tensor> filler_of(const Value& value) {
  const Value* source = &value;
  for (int step = 0; step < kMaxSteps && source->producer() && only_picks(*source->producer()); ++step) {
    source = source->producer()->operand(0);
  }
  if (const Node* fill = source->produced_by("ConstantOfShape")) {
    return fill->attributes().get_or("value", Tensor::scalar(0.0F)).reshaped({});
  }
  const Tensor* tensor = small_constant(*source);
  if (tensor && tensor->count() == 1) return tensor->reshaped({});
  const auto number = tensor && bit_width(tensor->type()) >= 8 ? tensor->splat() : std::nullopt;
  if (!number) return std::nullopt;
  std::vector<std::byte> first(bit_width(tensor->type()) / 8);
  tensor->read_part(0, first);
  return Tensor::from_bytes(tensor->type(), {}, first);
}

Bounds bounds_of(const Value& value) { return bounds_within(value, kMaxSteps); }

std::optional<int64_t> counts_from(const Value& value, int64_t axis) {
  if (!value.shape()) return std::nullopt;
  const Shape& shape = *value.shape();
  if (shape[axis] == 1) {
    const Bounds bounds = bounds_of(value);
    return bounds.low == bounds.high ? bounds.low.constant() : std::nullopt;
  }
  if (const Tensor* tensor = small_constant(value)) return first_count(tensor->to_ints(), tensor->shape(), axis, 0, 1);
  const Node* node = value.producer();
  if (!node || !node->operand(0) || !node->operand(0)->shape()) return std::nullopt;
  if (node->is("Range")) return known_int(node->operand(2)) == 1 ? known_int(node->operand(0)) : std::nullopt;
  const Shape& from = *node->operand(0)->shape();
  std::optional<int64_t> before;
  if (node->is("Expand")) before = axis - std::ssize(shape) + std::ssize(from);
  if (only_reshapes(*node)) before = axis_before_reshape(from, shape, axis);
  return before >= 0 && from[*before] == shape[axis] ? counts_from(*node->operand(0), *before) : std::nullopt;
}

std::optional<Grid> grid_of(const Value& indices) {
  const int64_t axes = static_cast<int64_t>(indices.rank().value_or(0)) - 1;
  if (axes < 1 || indices.shape()->back() != axes) return std::nullopt;
  Grid grid{.sizes = {indices.shape()->begin(), indices.shape()->end() - 1}};
  Shape of_part = grid.sizes;
  of_part.emplace_back(1);
  const Tensor* listed = indices.constant();
  const Ints elements = listed ? listed->to_ints() : Ints();
  const Node* concat = indices.produced_by("Concat");
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Value* part = axes == 1 ? &indices : concat ? concat->operand(axis) : nullptr;
    const auto start = listed                             ? first_count(elements, listed->shape(), axis, axis, axes)
                       : part && part->shape() == of_part ? counts_from(*part, axis)
                                                          : std::nullopt;
    if (!start) return std::nullopt;
    grid.corner.push_back(*start);
  }
  return grid;
}

}  // namespace regraft::passes
