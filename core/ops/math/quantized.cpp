#include "regraft/core/ops/math/quantized.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {

ToInteger::ToInteger(ElementType type)
    : low_(static_cast<float>(range_of(type).min)), high_(static_cast<float>(range_of(type).max)) {
  if (!is_integer(type) || bit_width(type) > 16) throw Unsupported(str("it cannot quantize to {}", name_of(type)));
}

Array<float> load_centered(const Call& call, size_t index, size_t zero_point, int64_t axis) {
  const Tensor& tensor = call.tensor(index);
  if (tensor.type() != ElementType::U8 && tensor.type() != ElementType::I8) {
    throw Unsupported(str("it cannot be computed on {} elements", name_of(tensor.type())));
  }
  if (call.has(zero_point)) require_same_type(tensor, call.tensor(zero_point));
  Array<float> array = load<float>(call, tensor);
  const Array<float> zeros = load_parameter<float>(call, zero_point, axis, tensor.rank());
  if (zeros.values != std::vector<float>{0}) combine_with(array, zeros, std::minus());
  return array;
}

Tensor requantize(const Call& call, const Array<int64_t>& sums, int64_t axis) {
  const ElementType type = call.tensor(7).type();
  const auto zero_point = static_cast<float>(integer_operand(call, 7));
  const auto first_scale = static_cast<float>(scalar_operand(call, 1));
  const auto result_scale = static_cast<float>(scalar_operand(call, 6));
  Array<float> scales = load_parameter<float>(call, 4, axis, sums.shape.size());
  for (float& scale : scales.values) scale = first_scale * scale / result_scale;
  Array<float> y{sums.shape, std::vector<float>(sums.values.size())};
  std::ranges::transform(sums.values, y.values.begin(),
                         [](int64_t sum) { return static_cast<float>(static_cast<int32_t>(sum)); });
  combine_with(y, scales, std::multiplies());
  // Runtimes round the combined scale in their own ways, which decides a result this near to a tie.
  const auto is_clear = [](double value) {
    return 0.5 - std::abs(value - std::nearbyint(value)) > std::abs(value) * 0x1p-20;
  };
  if (call.budget().portable_only && !std::ranges::all_of(y.values, is_clear))
    call.not_portable("the rounding of a tie");
  const ToInteger to_integer(type);
  for (float& value : y.values) value = to_integer(value, zero_point);
  return store(call, type, y);
}

}  // namespace regraft::ops
