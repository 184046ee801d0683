#include "regraft/core/element_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace regraft {
namespace {

enum class Family { Other, Signed, Unsigned, Float };

// Which bit patterns a float type spends on things other than numbers.
enum class Specials { Ieee, NanAllOnes, NanNegativeZero, None };

struct Format {
  std::string_view name;
  int bits = 0;
  Family family = Family::Other;
  int mantissa = 0;
  int bias = 0;
  Specials specials = Specials::Ieee;

  uint64_t sign_bit() const { return uint64_t{1} << (bits - 1); }
  uint64_t infinity() const { return (sign_bit() - 1) >> mantissa << mantissa; }
  uint64_t largest() const {
    if (specials == Specials::Ieee) return infinity() - 1;
    return sign_bit() - (specials == Specials::NanAllOnes ? 2 : 1);
  }
};

using enum Family;
constexpr auto kFormats = std::to_array<Format>({
    {"?"},
    {"f32", 32, Float, 23, 127},
    {"u8", 8, Unsigned},
    {"i8", 8, Signed},
    {"u16", 16, Unsigned},
    {"i16", 16, Signed},
    {"i32", 32, Signed},
    {"i64", 64, Signed},
    {"string"},
    {"bool", 8},
    {"f16", 16, Float, 10, 15},
    {"f64", 64, Float, 52, 1023},
    {"u32", 32, Unsigned},
    {"u64", 64, Unsigned},
    {"c64", 64},
    {"c128", 128},
    {"bf16", 16, Float, 7, 127},
    {"f8e4m3fn", 8, Float, 3, 7, Specials::NanAllOnes},
    {"f8e4m3fnuz", 8, Float, 3, 8, Specials::NanNegativeZero},
    {"f8e5m2", 8, Float, 2, 15},
    {"f8e5m2fnuz", 8, Float, 2, 16, Specials::NanNegativeZero},
    {"u4", 4, Unsigned},
    {"i4", 4, Signed},
    {"f4e2m1", 4, Float, 1, 1, Specials::None},
    {"f8e8m0", 8, Float, 0, 127, Specials::NanAllOnes},
    {"u2", 2, Unsigned},
    {"i2", 2, Signed},
});

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

const Format& format_of(ElementType type) { return kFormats[is_known(type) ? static_cast<size_t>(type) : 0]; }

// E8M0 is a bare exponent: it has no sign and no zero.
uint64_t encode_exponent(double value, bool saturate) {
  constexpr uint64_t kNanBits = 0xff;
  if (std::isnan(value) || value < 0) return kNanBits;
  if (value == 0 || std::isinf(value)) return !saturate ? kNanBits : value == 0 ? 0 : kNanBits - 1;
  const int exponent = std::ilogb(value);
  const int biased = exponent + 127 + (std::scalbn(value, -exponent) >= 1.5);
  return saturate || (biased >= 0 && biased < 255) ? std::clamp(biased, 0, 254) : kNanBits;
}

}  // namespace

bool is_known(ElementType type) { return type > ElementType::Unknown && static_cast<size_t>(type) < kFormats.size(); }
std::string_view name_of(ElementType type) { return format_of(type).name; }
int bit_width(ElementType type) { return format_of(type).bits; }
bool is_float(ElementType type) { return format_of(type).family == Float; }
bool is_signed_integer(ElementType type) { return format_of(type).family == Signed; }
bool is_integer(ElementType type) { return is_signed_integer(type) || format_of(type).family == Unsigned; }

std::optional<ElementType> element_type_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &Format::name);
  if (found == kFormats.end()) return std::nullopt;
  return static_cast<ElementType>(found - kFormats.begin());
}

bool holds_every_value(ElementType to, ElementType from) {
  if (to == from) return is_known(to);
  const Format& wide = format_of(to);
  const Format& narrow = format_of(from);
  const bool is_ieee = wide.family == Float && wide.bits >= 16;
  if (from == ElementType::Bool) return is_ieee || is_integer(to);
  if (is_integer(from)) {
    const int digits = narrow.bits - (narrow.family == Signed);
    if (is_ieee) return digits <= wide.mantissa + 1;
    if (wide.family == Signed) return digits < wide.bits;
    return wide.family == Unsigned && narrow.family == Unsigned && digits <= wide.bits;
  }
  // A Cast back to an 8-bit float saturates, which loses infinity.
  return is_ieee && narrow.family == Float && narrow.bits >= 16 && narrow.mantissa <= wide.mantissa &&
         narrow.bias <= wide.bias;
}

double decode_float(ElementType type, uint64_t bits) {
  if (type == ElementType::F64) return std::bit_cast<double>(bits);
  if (type == ElementType::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == ElementType::F8E8M0) return bits == 0xff ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
  const Format& format = format_of(type);
  const uint64_t magnitude = bits & (format.sign_bit() - 1);
  const double sign = (bits & format.sign_bit()) != 0 ? -1 : 1;
  if (format.specials == Specials::NanNegativeZero && bits == format.sign_bit()) return kNan;
  if (magnitude > format.largest()) {
    const bool is_infinite = format.specials == Specials::Ieee && magnitude == format.infinity();
    return std::copysign(is_infinite ? std::numeric_limits<double>::infinity() : kNan, sign);
  }
  const int exponent = std::max(1, static_cast<int>(magnitude >> format.mantissa));
  const uint64_t significand = magnitude - (static_cast<uint64_t>(exponent - 1) << format.mantissa);
  return sign * std::ldexp(static_cast<double>(significand), exponent - format.bias - format.mantissa);
}

uint64_t encode_float(ElementType type, double value, bool saturate) {
  if (type == ElementType::F64) return std::bit_cast<uint64_t>(value);
  if (type == ElementType::F32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == ElementType::F8E8M0) return encode_exponent(value, saturate);
  const Format& format = format_of(type);
  const uint64_t sign = std::signbit(value) ? format.sign_bit() : 0;
  const auto nan = [&]() -> uint64_t {
    if (format.specials == Specials::Ieee) return sign | format.infinity() | uint64_t{1} << (format.mantissa - 1);
    return format.specials == Specials::NanNegativeZero ? format.sign_bit() : sign | (format.sign_bit() - 1);
  };
  if (std::isnan(value)) return nan();
  uint64_t magnitude = value == 0 ? 0 : format.sign_bit();
  if (value != 0 && std::isfinite(value)) {
    const int exponent = std::max(1, std::ilogb(value) + format.bias);
    const double significand = std::nearbyint(std::ldexp(std::abs(value), format.bias + format.mantissa - exponent));
    magnitude = (static_cast<uint64_t>(exponent - 1) << format.mantissa) + static_cast<uint64_t>(significand);
  }
  if (magnitude == 0 && format.specials == Specials::NanNegativeZero) return 0;
  if (magnitude <= format.largest()) return sign | magnitude;
  if (saturate || format.specials == Specials::None) return sign | format.largest();
  return format.specials == Specials::Ieee ? sign | format.infinity() : nan();
}

}  // namespace regraft
