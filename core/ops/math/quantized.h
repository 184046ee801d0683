#pragma once

#include "regraft/core/ops/math/numbers.h"

// What the ops on quantized integers share.
namespace regraft::ops {

// Operand `index`, a scale or a zero point, ready to broadcast to a tensor of this rank: a vector runs along `axis`.
// It is zero if left out.
template <class T>
Array<T> load_parameter(const Call& call, size_t index, int64_t axis, size_t rank) {
  if (!call.has(index)) return {{}, {0}};
  Array<T> parameter = load<T>(call, call.tensor(index));
  if (parameter.values.size() == 1) {
    parameter.shape.clear();
  } else if (parameter.shape.size() == 1) {
    parameter.shape.resize(rank - normalize_axis(axis, rank), 1);
  }
  return parameter;
}

// Rounds a quotient to the nearest even, adds the zero point, and saturates. For types of up to 16 bits.
class ToInteger {
 public:
  explicit ToInteger(ElementType type);

  float operator()(float quotient, float zero_point) const {
    // Floats of this size have no fraction. Unlike nearbyint, adding one is a vector instruction everywhere.
    constexpr float kWhole = 0x1.8p23F;
    const float low = low_ - zero_point;
    const float high = high_ - zero_point;
    const float raised = quotient > low ? quotient : low;
    return (raised < high ? raised : high) + kWhole - kWhole + zero_point;
  }

 private:
  float low_;
  float high_;
};

// An 8-bit operand less its zero point.
Array<float> load_centered(const Call& call, size_t index, size_t zero_point, int64_t axis);

// Turns sums of products into the result of a QLinear op. Those have the same operands: the two factors and the result
// each have a scale and a zero point. The second factor's scales run along `axis` of the sums.
Tensor requantize(const Call& call, const Array<int64_t>& sums, int64_t axis);

}  // namespace regraft::ops
