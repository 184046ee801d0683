// Ops that make a tensor from a few numbers: ConstantOfShape, Range, EyeLike and OneHot.
#include <algorithm>
#include <cmath>

#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

Tensor filler_of(const Node& node) { return node.attributes().get_or("value", Tensor::scalar(0.0F)); }

void infer_constant_of_shape(const Node& node, std::span<Facts> out) {
  const Tensor filler = filler_of(node);
  Type& type = out[0].type = Type::tensor(filler.type(), known_dims(node.operand(0)));
  require(filler.count() == 1, "the value must have one element, not {}", filler.count());
  if (type.shape) require_sizes(*type.shape, "a size");
  if (has_tracked_contents(type)) out[0].contents.emplace(*product(*type.shape).constant(), filler.to_ints()[0]);
}

std::vector<Data> run_constant_of_shape(const Call& call) {
  require(call.tensor(0).rank() > 0, "the shape must be a vector");
  const Tensor filler = filler_of(call.node());
  Mover result(call, filler.type(), call.tensor(0).to_ints());
  result.fill(filler);
  return {std::move(result).finish()};
}

bool constant_of_shape_can_fail(const Node& node) {
  return !is_list_of_sizes(node.operand(0)) || fails_unless_ranked(node);
}

Dim integer_range_length(const Dim& start, const Dim& limit, const Dim& delta) {
  require(delta != 0, "the step is zero");
  if (!start.constant() || !limit.constant() || !delta.constant()) return max(ceil_div(limit - start, delta), 0);
  const int sign = *delta.constant() < 0 ? -1 : 1;
  const __int128 span = (__int128{*limit.constant()} - *start.constant()) * sign;
  const __int128 length = span <= 0 ? 0 : (span - 1) / (__int128{*delta.constant()} * sign) + 1;
  require(length <= kSizeRange.max, "the range is too long");
  return static_cast<int64_t>(length);
}

struct FloatRange {
  double start;
  double limit;
  double delta;

  int64_t length() const { return length_over(limit - start); }
  int64_t length_over(double span) const {
    require(delta != 0, "the step is zero");
    const double length = std::ceil(span / delta);
    require(std::isfinite(length) && length <= 0x1p56, "the range is too long");
    return static_cast<int64_t>(std::max(length, 0.0));
  }
  // Some versions of ONNX Runtime subtract in f32.
  bool has_portable_length(ElementType type) const {
    return type == ElementType::F64 || length() == length_over(static_cast<float>(limit) - static_cast<float>(start));
  }
};

double only_number(const Tensor& tensor) {
  require(tensor.count() == 1, "an operand must have one element, not {}", tensor.count());
  return tensor.to_doubles()[0];
}

Dim float_range_length(const Node& node) {
  const auto constant = [&](size_t k) { return required_operand(node, k).constant(); };
  if (!constant(0) || !constant(1) || !constant(2)) return Dim::unknown();
  const FloatRange range{only_number(*constant(0)), only_number(*constant(1)), only_number(*constant(2))};
  return range.has_portable_length(constant(0)->type()) ? range.length() : Dim::unknown();
}

void infer_range(const Node& node, std::span<Facts> out) {
  inherit_element_type(node, out);
  const Dim start = known_dim(node.operand(0));
  const Dim delta = known_dim(node.operand(2));
  const Dim length = is_float(out[0].type.element) ? float_range_length(node)
                                                   : integer_range_length(start, known_dim(node.operand(1)), delta);
  out[0].type.shape = Shape{length};
  if (!has_tracked_contents(out[0].type)) return;
  auto& contents = out[0].contents.emplace();
  for (int64_t k = 0; k < *length.constant(); ++k) contents.push_back(start + delta * k);
}

Tensor integer_range(const Call& call, const FloatRange& rounded) {
  const int64_t delta = int_operand(call, 2);
  const int64_t length = *integer_range_length(int_operand(call, 0), int_operand(call, 1), delta).constant();
  // Some versions of ONNX Runtime divide as doubles.
  if (length != rounded.length()) call.not_portable("the length of a range of very large integers");
  TensorBuffer result = call.allocate(call.tensor(0).type(), {length});
  const int width = bit_width(result.type());
  uint64_t value = int_operand(call, 0);
  for (int64_t k = 0; k < length; ++k, value += delta) store_bits(result.bytes().data(), width, k, value);
  return std::move(result).finish();
}

// As in ONNX Runtime, each element is the one before plus the step, so rounding errors add up.
Tensor float_range(const Call& call, const FloatRange& range) {
  const ElementType type = call.tensor(0).type();
  const int width = bit_width(type);
  if (width < 32 && call.node().attributes().get_or<int64_t>("stash_type", 1) != 1) {
    throw Unsupported("only f32 is implemented as the stash type");
  }
  if (!range.has_portable_length(type)) call.not_portable("the length of this range");
  const int64_t length = range.length();
  TensorBuffer result = call.allocate(type, {length});
  double value = range.start;
  for (int64_t k = 0; k < length; ++k) {
    store_bits(result.bytes().data(), width, k, encode_float(type, value));
    value = width == 64 ? value + range.delta : static_cast<float>(value) + static_cast<float>(range.delta);
  }
  return std::move(result).finish();
}

std::vector<Data> run_range(const Call& call) {
  const FloatRange range{only_number(call.tensor(0)), only_number(call.tensor(1)), only_number(call.tensor(2))};
  return {is_float(call.tensor(0).type()) ? float_range(call, range) : integer_range(call, range)};
}

bool range_can_fail(const Node& node) {
  for (size_t k = 0; k < 3; ++k) {
    const Value& operand = required_operand(node, k);
    if (known_count(&operand) != 1 || operand.rank() > 1) return true;
  }
  if (fails_unless_ranked(node)) return true;
  const Dim& length = node.output()->shape()->front();
  if (is_float(node.output()->element_type())) return !length.constant();
  // An arbitrary integer could ask for more memory than there is.
  const auto is_size = [](const Dim& dim) {
    return !dim.is_unknown() && std::ranges::all_of(dim.symbols(), &Symbol::is_size);
  };
  return known_dim(node.operand(2)).range().contains(0) || !is_size(known_dim(node.operand(0))) ||
         !is_size(known_dim(node.operand(1)));
}

ElementType eye_type(const Node& node, ElementType input) {
  return static_cast<ElementType>(node.attributes().get_or("dtype", static_cast<int64_t>(input)));
}

void infer_eye_like(const Node& node, std::span<Facts> out) {
  const Value& input = required_operand(node, 0);
  out[0].type = Type::tensor(eye_type(node, input.element_type()), input.shape().value_or(unknown_sizes(2)));
  require(out[0].type.rank() == 2, "the operand must be a matrix");
}

std::vector<Data> run_eye_like(const Call& call) {
  const Tensor& input = call.tensor(0);
  require(input.rank() == 2, "the operand must be a matrix");
  const ElementType type = eye_type(call.node(), input.type());
  const int64_t rows = input.shape()[0];
  const int64_t columns = input.shape()[1];
  const int64_t diagonal = std::clamp(call.attribute<int64_t>("k"), -rows, columns);
  const int64_t row = std::max<int64_t>(-diagonal, 0);
  const int64_t column = std::max<int64_t>(diagonal, 0);
  Mover result(call, type, input.shape());
  result.copy_block({std::min(rows - row, columns - column)}, {row * columns + column, {columns + 1}},
                    Source(Tensor::from_ints(type, {}, Ints{1})), {0, {0}});
  return {std::move(result).finish()};
}

// Floats are cut to integers.
Ints truncated(const Tensor& tensor) {
  if (!is_float(tensor.type())) return tensor.to_ints();
  Ints values;
  for (const double value : tensor.to_doubles()) {
    if (!(std::abs(value) < 0x1p63)) throw Unsupported(str("{} is beyond the integers", value));
    values.push_back(static_cast<int64_t>(value));
  }
  return values;
}

Shape one_hot_shape(const Node& node, Shape indices, const Dim& depth) {
  require(depth.range().max > 0, "the depth must be positive");
  indices.insert(indices.begin() + normalize_axis(node.attribute<int64_t>("axis"), indices.size() + 1), depth);
  return indices;
}

void infer_one_hot(const Node& node, std::span<Facts> out) {
  inherit_element_type(node, out, 2);
  const auto& indices = required_operand(node, 0).shape();
  const Tensor* depth = required_operand(node, 1).constant();
  if (!indices) return;
  out[0].type.shape =
      one_hot_shape(node, *indices, depth && depth->count() == 1 ? truncated(*depth)[0] : known_dim(node.operand(1)));
  trace_contents(node, out, {2});
}

std::vector<Data> run_one_hot(const Call& call) {
  const Tensor& indices = call.tensor(0);
  const Source values(call.tensor(2));
  require(call.tensor(1).count() == 1, "the depth must have one element");
  require(values.tensor().shape() == Ints{2}, "the values must be a vector of two");
  const int64_t depth = truncated(call.tensor(1))[0];
  const Ints shape = fixed(one_hot_shape(call.node(), shape_of(indices), depth));
  const int64_t run = strides_of(shape)[normalize_axis(call.attribute<int64_t>("axis"), shape.size())];
  const auto is_whole = [](double value) { return value == std::trunc(value); };
  if (is_float(indices.type()) && !std::ranges::all_of(indices.to_doubles(), is_whole))
    call.not_portable("a fractional index");
  Mover result(call, values.tensor().type(), shape);
  result.copy_block({result.count()}, {0, {1}}, values, {0, {0}});
  const Ints hot = truncated(indices);
  for (int64_t k = 0; k < std::ssize(hot); ++k) {
    const int64_t position = hot[k] < 0 ? hot[k] + depth : hot[k];
    if (position >= 0 && position < depth) result.copy((k / run * depth + position) * run + k % run, values, 1);
  }
  return {std::move(result).finish()};
}

}  // namespace

void add_generator_ops(Definitions& all) {
  all.push_back({"ConstantOfShape", infer_constant_of_shape, run_constant_of_shape, constant_of_shape_can_fail});
  all.push_back({"Range", infer_range, run_range, range_can_fail});
  all.push_back({"EyeLike", infer_eye_like, run_eye_like,
                 [](const Node& node) { return required_operand(node, 0).rank() != 2; }});
  all.push_back({"OneHot", infer_one_hot, run_one_hot});
}

}  // namespace regraft::ops
