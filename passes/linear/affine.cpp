#include "regraft/passes/linear/affine.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/core/ops/structure/transpose.h"

namespace regraft::passes::linear {
namespace {

bool all_equal(const Numbers& numbers, double value) {
  return std::ranges::all_of(numbers, [&](double number) { return number == value; });
}

auto magnitudes(const Numbers& numbers) {
  return numbers |
         std::views::transform([](double number) { return std::isnan(number) ? INFINITY : std::abs(number); });
}

bool has_size(const Value& value, int64_t axis, int64_t size) {
  return value.shape() && std::ssize(*value.shape()) >= -axis && value.shape()->end()[axis] == size;
}

std::optional<AffineNode> batch_norm_as_affine(const Node& node) {
  require(node.outputs().size() == 1 && node.attribute<int64_t>("training_mode") == 0, "it is in training mode");
  if (node.operand(0)->rank() < 2) return std::nullopt;
  std::vector<Numbers> statistics;
  for (size_t k = 1; k <= 4; ++k) {
    const Tensor* tensor = node.operand(k)->constant();
    require(
        tensor && tensor->rank() == 1 && tensor->count() > 0 && node.operand(k)->shape() == node.operand(1)->shape(),
        "its parameters are not constant");
    statistics.push_back(tensor->to_doubles());
  }
  Numbers& scale = statistics[0];
  Numbers& shift = statistics[1];
  for (size_t k = 0; k < scale.size(); ++k) {
    scale[k] /= std::sqrt(statistics[3][k] + node.attribute<float>("epsilon"));
    shift[k] -= statistics[2][k] * scale[k];
  }
  return AffineNode{0, Affine(scale, shift, 1 - std::ssize(*node.operand(0)->shape()))};
}

// The axis must go whole into one axis of the other shape, where its numbers repeat.
std::optional<Affine> across_reshape(const Affine& affine, const Shape& from, const Shape& to) {
  const Dim stride = product(std::span(from).last(-affine.axis() - 1));
  Dim finer = 1;
  for (int64_t axis = -1; axis >= -std::ssize(to); finer = finer * to.end()[axis--]) {
    const int64_t size = to.end()[axis].constant().value_or(0);
    if (size == 0 || finer == 0) continue;
    const int64_t run = stride == finer ? 1 : floor_div(stride, finer).constant().value_or(0);
    constexpr int64_t kLongest = 1 << 18;
    if (run <= 0 || run > size || size > kLongest || finer * run != stride || size % (run * affine.size()) != 0)
      continue;
    Numbers scale(size);
    Numbers shift(size);
    for (int64_t k = 0; k < size; ++k) {
      scale[k] = affine.scale(k / run % affine.size());
      shift[k] = affine.shift(k / run % affine.size());
    }
    return Affine(scale, shift, axis);
  }
  return std::nullopt;
}

std::optional<Affine> across_transpose(const Node& node, const Affine& affine, Toward toward) {
  const auto perm = permutation_of(node);
  if (!perm) return std::nullopt;
  return affine.along((toward == Toward::Operand ? *perm : inverse(*perm)).end()[affine.axis()] - std::ssize(*perm));
}

bool commutes(const Node& node, const Affine& affine) {
  const auto& shape = node.operand(0)->shape();
  const bool is_per_channel = affine.is_uniform() || (shape && affine.axis() == 1 - std::ssize(*shape));
  if (node.is("Slice")) return affine.is_uniform() || keeps_axis_whole(node, affine.axis());
  if (is_one_of(node, {"Expand", "Tile", "DepthToSpace", "SpaceToDepth"})) return affine.is_uniform();
  if (node.is("GlobalAveragePool")) return is_per_channel;
  if (node.is("Gather"))
    return affine.is_uniform() || affine.axis() > axis_from_end(node, *node.operand(0)).value_or(0);
  if (affine.has_shift()) return false;
  if (node.is("Neg")) return true;
  if (is_one_of(node, {"Relu", "LeakyRelu", "PRelu"})) return affine.is_positive();
  if (is_one_of(node, {"MaxPool", "GlobalMaxPool"})) return is_per_channel && affine.is_positive();
  if (node.is("AveragePool")) return is_per_channel;
  if (node.is("Pad")) {
    const Value* fill = node.operand(2);
    return affine.is_uniform() && (!fill || (fill->constant() && fill->constant()->splat() == 0));
  }
  return affine.is_uniform() && is_one_of(node, {"ReduceSum", "ReduceMean", "RotaryEmbedding"});
}

}  // namespace

Affine::Affine(Numbers scale, Numbers shift, int64_t axis) : scale_(std::move(scale)), shift_(std::move(shift)) {
  const bool varies = !all_equal(scale_, scale_[0]) || !all_equal(shift_, shift_[0]);
  const size_t size = varies ? std::max(scale_.size(), shift_.size()) : 1;
  scale_.resize(size, scale_[0]);
  shift_.resize(size, shift_[0]);
  if (size > 1) axis_ = axis;
}

Affine Affine::joined(std::span<const Affine> parts, const Ints& sizes, int64_t axis) {
  Numbers scale;
  Numbers shift;
  for (const auto& [part, size] : std::views::zip(parts, sizes)) {
    for (int64_t k = 0; k < size; ++k) {
      scale.push_back(part.scale(k));
      shift.push_back(part.shift(k));
    }
  }
  return {scale, shift, axis};
}

bool Affine::has_scale() const { return !all_equal(scale_, 1); }
bool Affine::has_shift() const { return !all_equal(shift_, 0); }
bool Affine::is_positive() const { return std::ranges::min(scale_) > 0; }
double Affine::largest_scale() const { return std::ranges::max(magnitudes(scale_)); }
double Affine::least_scale() const { return std::ranges::min(magnitudes(scale_)); }
double Affine::largest_shift() const { return std::ranges::max(magnitudes(shift_)); }

Affine Affine::with_shift_negated() const {
  Affine result = *this;
  for (double& shift : result.shift_) shift = -shift;
  return result;
}

Affine Affine::after_scaling(double factor) const {
  Numbers scale = scale_;
  for (double& number : scale) number *= factor;
  return {scale, shift_, axis_};
}

Affine Affine::inverted() const {
  Affine result = *this;
  for (int64_t k = 0; k < size(); ++k) {
    result.scale_[k] = 1 / scale_[k];
    result.shift_[k] = -shift_[k] / scale_[k];
  }
  return result;
}

Affine Affine::part(int64_t begin, int64_t count) const {
  if (is_uniform()) return *this;
  const auto cut = [&](const Numbers& all) { return Numbers(all.begin() + begin, all.begin() + begin + count); };
  return {cut(scale_), cut(shift_), axis_};
}

std::optional<AffineNode> as_affine(const Node& node) {
  if (!is_float(node.output()->element_type()) || bit_width(node.output()->element_type()) < 16) return std::nullopt;
  if (node.is("BatchNormalization")) {
    auto found = batch_norm_as_affine(node);
    return found && fits(found->affine, *node.operand(0)) ? found : std::nullopt;
  }
  const size_t side = node.operand(0)->constant() ? 1 : 0;
  const Value& data = *node.operand(side);
  const Tensor* constant = node.operand(1 - side)->constant();
  if (!constant || constant->count() == 0 || data.constant() || (node.is("Div") && side == 1)) return std::nullopt;
  const Ints& shape = constant->shape();
  const int64_t axis = std::ranges::max_element(shape) - shape.end();
  if (constant->count() > 1 && shape.end()[axis] != constant->count()) return std::nullopt;
  require(constant->rank() <= data.rank().value_or(0) &&
              (constant->count() == 1 || has_size(data, axis, constant->count())),
          "the constant may widen the result");
  const Numbers numbers = constant->to_doubles();
  if (node.is("Mul")) return AffineNode{side, Affine(numbers, {0}, axis)};
  if (node.is("Div")) return AffineNode{side, Affine(numbers, {0}, axis).inverted()};
  const Affine sum({1}, numbers, axis);
  return AffineNode{side, node.is("Add") ? sum : side == 0 ? sum.with_shift_negated() : sum.after_scaling(-1)};
}

bool fits(const Affine& affine, const Value& value) {
  return affine.is_uniform() || has_size(value, affine.axis(), affine.size());
}

std::optional<int64_t> axis_from_end(const Node& node, const Value& value) {
  const auto axis = node.attribute<int64_t>("axis");
  if (axis < 0) return axis;
  return value.rank() ? std::optional(normalize_axis(axis, *value.rank()) - std::ssize(*value.shape())) : std::nullopt;
}

bool keeps_axis_whole(const Node& slice, int64_t axis) {
  const auto cuts = slice_axes(slice);
  return cuts && !std::ranges::contains(*cuts, axis + std::ssize(*slice.operand(0)->shape()), &SliceAxis::axis);
}

std::optional<Ints> sizes_along(std::span<Value* const> values, int64_t axis) {
  constexpr int64_t kLongest = 1 << 18;
  Ints sizes;
  for (const Value* value : values) {
    if (!value->shape() || std::ssize(*value->shape()) < -axis) return std::nullopt;
    sizes.push_back(value->shape()->end()[axis].constant().value_or(0));
    if (sizes.back() <= 0 || sizes.back() > kLongest) return std::nullopt;
  }
  return sizes;
}

std::optional<Affine> carried_across(const Node& node, const Affine& affine, Toward toward) {
  if (node.outputs().size() != 1 || !node.operand(0)) return std::nullopt;
  const bool reshapes = is_one_of(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"});
  if (!reshapes && !node.is("Transpose")) return commutes(node, affine) ? std::optional(affine) : std::nullopt;
  if (affine.is_uniform()) return affine;
  if (!reshapes) return across_transpose(node, affine, toward);
  const auto& before = node.operand(0)->shape();
  const auto& after = node.output()->shape();
  if (!before || !after) return std::nullopt;
  return toward == Toward::Result ? across_reshape(affine, *before, *after) : across_reshape(affine, *after, *before);
}

bool reads_elements(const Use& use) { return !use.user() || !is_one_of(*use.user(), {"Shape", "Size"}); }

Node* element_reader(const Value& value) {
  const Use* found = nullptr;
  for (const Use& use : value.uses()) {
    if (reads_elements(use) && std::exchange(found, &use)) return nullptr;
  }
  return found && !found->port() ? found->user() : nullptr;
}

}  // namespace regraft::passes::linear
