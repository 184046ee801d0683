#include "regraft/passes/linear/layer.h"

#include <algorithm>
#include <numeric>

#include "regraft/core/deferred.h"

namespace regraft::passes::linear {

std::optional<Layer> Layer::of(Node& node) {
  const bool is_product = is_one_of(node, {"MatMul", "Gemm"});
  if (!is_product && !is_one_of(node, {"Conv", "ConvTranspose"})) return std::nullopt;
  const Tensor* weights = node.operand(1)->constant();
  if (!weights || !is_float(weights->type()) || bit_width(weights->type()) < 16 || weights->count() == 0 ||
      (is_product ? weights->rank() != 2 : weights->rank() < 3)) {
    return std::nullopt;
  }
  const Layer layer(node);
  return layer.groups() > 0 && weights->shape()[0] % layer.groups() == 0 ? std::optional(layer) : std::nullopt;
}

int64_t Layer::weights_output_axis() const {
  return node_->is("Conv") || node_->attributes().get_or<int64_t>("transB", 0) != 0 ? 0 : 1;
}

int64_t Layer::input_axis() const { return node_->attributes().get_or<int64_t>("transA", 0) != 0 ? -2 : output_axis(); }

int64_t Layer::grouped_channel(int64_t row, int64_t column) const {
  const Ints& shape = weights().shape();
  return row / (shape[0] / groups()) * shape[1] + column;
}

Tensor Layer::scaled_on(int64_t axis, const Affine& affine) const {
  const Ints& shape = weights().shape();
  if (affine.is_uniform()) axis = 0;
  if (axis == 0 || groups() == 1) return scaled(weights(), affine.scales(shape[axis]), axis);
  Numbers factors(shape[0] * shape[1]);
  for (int64_t k = 0; k < std::ssize(factors); ++k)
    factors[k] = affine.scale(grouped_channel(k / shape[1], k % shape[1]));
  const Tensor kernels = weights().reshaped({std::ssize(factors), weights().count() / std::ssize(factors)});
  return scaled(kernels, factors, 0).reshaped(shape);
}

bool Layer::uses_all_weights_everywhere() const {
  if (node_->is("ConvTranspose")) return false;
  const Attributes& attributes = node_->attributes();
  const bool is_pointwise = weights().count() == weights().shape()[0] * weights().shape()[1];
  if (attributes.get_or<std::string>("auto_pad", "").starts_with("SAME")) return is_pointwise;
  return std::ranges::all_of(attributes.get_or<Ints>("pads", {}), [](int64_t pad) { return pad == 0; });
}

Affine Layer::response_to_shift(const Affine& affine) const {
  const Ints& shape = weights().shape();
  const int64_t taps = weights().count() / shape[0] / shape[1];
  const bool rows_are_outputs = weights_output_axis() == 0;
  const double alpha = node_->attributes().get_or<float>("alpha", 1);
  Numbers response(outputs());
  const auto accumulate = [&](auto elements) {
    auto next = elements.begin();
    for (int64_t row = 0; row < shape[0]; ++row) {
      const int64_t first = grouped_channel(row, 0);
      for (int64_t column = first; column < first + shape[1]; ++column, next += taps) {
        const double shift = affine.shift(rows_are_outputs ? column : row);
        response[rows_are_outputs ? row : column] += alpha * shift * std::accumulate(next, next + taps, 0.0);
      }
    }
  };
  const Bytes bytes = weights().bytes();
  weights().type() == ElementType::F32 ? accumulate(bytes.as<float>()) : accumulate(bytes.as<double>());
  return {{1}, response, -1};
}

std::optional<std::pair<Node*, size_t>> Layer::bias_add() const {
  Node* add = node_->is("MatMul") ? element_reader(*node_->output()) : nullptr;
  if (!add || !add->is("Add")) return std::nullopt;
  const size_t side = add->operand(0) == node_->output() ? 1 : 0;
  const Tensor* bias = add->operand(side)->constant();
  const bool is_vector = bias && bias->rank() > 0 && bias->count() == outputs() && bias->shape().back() == outputs() &&
                         bias->rank() <= node_->output()->rank().value_or(1);
  return is_vector ? std::optional(std::pair(add, side)) : std::nullopt;
}

}  // namespace regraft::passes::linear
