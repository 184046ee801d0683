#include "regraft/core/ops/math/quantized.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {

Array<double> load_parameter(const Call& call, size_t index, int64_t axis, size_t rank) {
  if (!call.has(index)) return {{}, {0}};
  Array<double> parameter = load<double>(call, call.tensor(index));
  if (parameter.values.size() == 1) {
    parameter.shape.clear();
  } else if (parameter.shape.size() == 1) {
    parameter.shape.resize(rank - normalize_axis(axis, rank), 1);
  }
  return parameter;
}

Array<double> load_centered(const Call& call, size_t index, size_t zero_point, int64_t axis) {
  const Tensor& tensor = call.tensor(index);
  if (tensor.type() != ElementType::U8 && tensor.type() != ElementType::I8) {
    throw Unsupported(str("it cannot be computed on {} elements", name_of(tensor.type())));
  }
  if (call.has(zero_point)) require_same_type(tensor, call.tensor(zero_point));
  Array<double> array = load<double>(call, tensor);
  const Array<double> zeros = load_parameter(call, zero_point, axis, tensor.rank());
  Walk walk = Walk::broadcasting(zeros.shape, array.shape);
  for (double& value : array.values) value -= zeros.values[walk.next()];
  return array;
}

Tensor requantize(const Call& call, Array<double> sums, int64_t axis) {
  const ElementType type = call.tensor(7).type();
  const auto zero_point = static_cast<double>(integer_operand(call, 7));
  const double first_scale = scalar_operand(call, 1);
  const double result_scale = scalar_operand(call, 6);
  const Array<double> scales = load_parameter(call, 4, axis, sums.shape.size());
  const Interval range = range_of(type);
  Walk walk = Walk::broadcasting(scales.shape, sums.shape);
  for (double& value : sums.values) {
    const double exact = value * first_scale * scales.values[walk.next()] / result_scale;
    // Runtimes round the combined scale in their own ways, which decides a result this near to a tie.
    const double margin = 0.5 - std::abs(exact - std::nearbyint(exact));
    if (!(margin > std::abs(exact) * 0x1p-21)) call.not_portable("the rounding of a tie");
    value = std::clamp<double>(std::nearbyint(exact) + zero_point, range.min, range.max);
  }
  return store(call, type, sums);
}

}  // namespace regraft::ops
