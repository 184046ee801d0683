// Cast and CastLike.

#include <charconv>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/map.h"

namespace regraft::ops {
namespace {

using enum ElementType;

template <class T>
Tensor convert_in(const Call& call, const Tensor& x, ElementType to) {
  return map_runs<T>(call, {x}, to, Timing::Anytime, [](std::span<T>, std::span<const T>) {});
}

Tensor float_to_integer(const Call& call, const Tensor& x, ElementType to) {
  return map_runs<double>(call, {x}, to, Timing::Now, [&](std::span<double> run, std::span<const double>) {
    for (const double value : run) {
      if (!holds_truncated(to, value)) call.not_portable("a float that the integer type cannot hold");
      if (bit_width(to) < 8 && value != std::trunc(value)) call.not_portable("rounding to integers of under 8 bits");
    }
  });
}

double to_power_of_two(double value, std::string_view mode) {
  if (mode == "nearest" || value <= 0 || !std::isfinite(value)) return value;
  const double below = std::ldexp(1.0, std::ilogb(value));
  return mode == "down" || below == value ? below : 2 * below;
}

Tensor to_tiny_float(const Call& call, const Tensor& x, ElementType to) {
  const bool saturate = call.node().attributes().get_or<int64_t>("saturate", 1) != 0;
  const auto mode = call.node().attributes().get_or<std::string>("round_mode", "up");
  require(mode == "up" || mode == "down" || mode == "nearest", "'{}' is not a rounding mode", mode);
  return map_runs<double>(call, {x}, to, Timing::Now, [&](std::span<double> run, std::span<const double>) {
    for (double& value : run) {
      value = rounded(F32, value);
      if (to == F8E8M0) {
        if (!(value >= 0x1p-126 && value <= 0x1p127)) call.not_portable("numbers beyond the range of f8e8m0");
        value = to_power_of_two(value, mode);
      }
      const double result = decode_float(to, encode_float(to, value, saturate));
      // Opsets differ on infinity, and runtimes on what overflows without saturation.
      if (!std::isfinite(value) || !std::isfinite(result)) call.not_portable("infinity and NaN in tiny floats");
      value = result;
    }
  });
}

Tensor convert_numbers(const Call& call, const Tensor& x, ElementType to) {
  if (is_float(to) && bit_width(to) <= 8) return to_tiny_float(call, x, to);
  if (is_float(x.type()) && is_integer(to) && call.budget().portable_only) return float_to_integer(call, x, to);
  // Any integer is rounded once on its way to f32, and a short one not at all.
  if (!is_float(x.type()) && (to == F32 || bit_width(x.type()) <= 16)) return convert_in<float>(call, x, to);
  return with_narrow_carrier(x.type(), [&]<class T>(T) { return convert_in<T>(call, x, to); });
}

template <class T>
Tensor format_numbers(const Call& call, const Tensor& x) {
  if (!is_integer(x.type())) call.not_portable("the spelling of floats and bools");
  call.budget().allow_bytes(x.count() * sizeof(std::string));
  std::vector<std::string> texts;
  for (const T value : load<T>(call, x).values) {
    if constexpr (std::floating_point<T>) {
      texts.push_back(std::isnan(value)   ? "NaN"
                      : std::isinf(value) ? (value < 0 ? "-INF" : "INF")
                                          : str("{:.8g}", value));
    } else {
      texts.push_back(std::to_string(value));
    }
  }
  return Tensor::from_strings(x.shape(), std::move(texts));
}

template <class T>
Tensor parse_numbers(const Call& call, const Tensor& x, ElementType to) {
  if (to == Bool) call.not_portable("which strings are true");
  Array<T> numbers = blank<T>(call, to, x.shape());
  auto number = numbers.values.begin();
  for (std::string_view text : x.strings()) {
    if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), *number);
    if (error != std::errc()) throw Unsupported(str("'{}' is not plainly a number of type {}", text, name_of(to)));
    const bool fits = std::floating_point<T> ? std::fpclassify(*number) != FP_SUBNORMAL
                                             : bit_width(to) == 64 || holds_truncated(to, *number);
    if (end != text.data() + text.size() || !fits) call.not_portable(str("the number '{}'", text));
    ++number;
  }
  return convert_numbers(call, store(call, element_type_of<T>(), numbers), to);
}

Tensor cast(const Call& call, ElementType to) {
  const Tensor& x = call.tensor(0);
  if (x.type() == to) return x;
  if (to == String) return with_carrier(x.type(), [&]<class T>(T) { return format_numbers<T>(call, x); });
  if (x.type() == String) return with_carrier(to, [&]<class T>(T) { return parse_numbers<T>(call, x, to); });
  return convert_numbers(call, x, to);
}

Dim truth_of(const Dim& element) {
  if (Interval{0, 1}.contains(element.range())) return element;
  return provably_different(element, 0) ? 1 : Dim::unknown();
}

void infer_cast_to(const Node& node, Facts& output, ElementType to) {
  output.type = Type::tensor(to, operand_shape(node, 0));
  if (!has_tracked_contents(output.type)) return;
  output.contents = node.operand(0)->facts.contents;
  if (to != Bool || !output.contents) return;
  for (Dim& element : *output.contents) element = truth_of(element);
}

bool cast_can_fail(const Node& node) { return bit_width(operand_type(node, 0)) == 0; }

}  // namespace

void add_cast_ops(Definitions& all) {
  all.push_back({
      .op = "Cast",
      .infer = [](const Node& node, std::span<Facts> out) { infer_cast_to(node, out[0], type_attribute(node, "to")); },
      .kernel = [](const Call& call) { return std::vector<Data>{cast(call, type_attribute(call.node(), "to"))}; },
      .can_fail = cast_can_fail,
      .is_elementwise = true,
  });
  all.push_back({
      .op = "CastLike",
      .infer = [](const Node& node, std::span<Facts> out) { infer_cast_to(node, out[0], operand_type(node, 1)); },
      .kernel = [](const Call& call) { return std::vector<Data>{cast(call, call.tensor(1).type())}; },
      .can_fail = cast_can_fail,
  });
}

}  // namespace regraft::ops
