#pragma once

#include <optional>

#include "regraft/passes/linear/affine.h"

namespace regraft::passes::linear {

// A Conv, ConvTranspose, Gemm or MatMul whose second operand is a float constant. Axes of data count from the end.
class Layer {
 public:
  static std::optional<Layer> of(Node& node);

  Node& node() const { return *node_; }
  const Tensor& weights() const { return *node_->operand(1)->constant(); }
  int64_t groups() const { return node_->attributes().get_or<int64_t>("group", 1); }
  // The axis of the weights that runs over the output channels, or over those of one group.
  int64_t weights_output_axis() const;

  int64_t inputs() const { return channels_on(1 - weights_output_axis()); }
  int64_t outputs() const { return channels_on(weights_output_axis()); }
  int64_t input_axis() const;
  int64_t output_axis() const { return 1 - std::ssize(weights().shape()); }

  Tensor with_inputs_scaled(const Affine& affine) const { return scaled_on(1 - weights_output_axis(), affine); }
  Tensor with_outputs_scaled(const Affine& affine) const { return scaled_on(weights_output_axis(), affine); }

  // Whether each result has a term for every weight of its channel, which padding takes away.
  bool uses_all_weights_everywhere() const;
  // What a shift of the input then adds to the output. It reads the weights, which must be f32 or f64.
  Affine response_to_shift(const Affine& affine) const;

  // The Add of a constant vector that alone reads a MatMul, and which of its operands that vector is.
  std::optional<std::pair<Node*, size_t>> bias_add() const;

 private:
  explicit Layer(Node& node) : node_(&node) {}

  int64_t channels_on(int64_t axis) const { return weights().shape()[axis] * (axis == 1 ? groups() : 1); }
  // For a row and a column of the weights: its channel on the side that axis 1 runs over.
  int64_t grouped_channel(int64_t row, int64_t column) const;
  Tensor scaled_on(int64_t axis, const Affine& affine) const;

  Node* node_;
};

}  // namespace regraft::passes::linear
