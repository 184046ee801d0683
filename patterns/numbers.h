#pragma once

#include <cmath>

// How a number in a pattern or a guard is compared with one in a model.
namespace regraft {

// -0.0 is not 0.0, and one NaN is as good as another.
inline bool same_number(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// What a written number means beside an f32. One that would turn into zero, infinity or another integer stays.
inline double nearest_f32(double number) {
  const auto rounded = static_cast<float>(number);
  return std::isnormal(rounded) && (number != std::trunc(number) || std::abs(number) > 0x1p63) ? rounded : number;
}

}  // namespace regraft
