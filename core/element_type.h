#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace regraft {

// Numbered as in ONNX, so that Cast's `to` is one of these. A number beyond the list is a type that regraft only
// carries: it has no name, no width and no tensors.
enum class ElementType : int32_t {
  Unknown,
  F32,
  U8,
  I8,
  U16,
  I16,
  I32,
  I64,
  String,
  Bool,
  F16,
  F64,
  U32,
  U64,
  C64,
  C128,
  BF16,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  U4,
  I4,
  F4E2M1,
  F8E8M0,
  U2,
  I2,
};

bool is_known(ElementType type);
std::string_view name_of(ElementType type);
std::optional<ElementType> element_type_named(std::string_view name);
// Zero for strings and unknown types.
int bit_width(ElementType type);
bool is_float(ElementType type);
// Bool is not an integer.
bool is_integer(ElementType type);
bool is_signed_integer(ElementType type);

// Whether every value of `from` comes back from a Cast to `to`, NaN, infinity and negative zero included.
bool holds_every_value(ElementType to, ElementType from);

// The value of a float's bits, for a float type of any width.
double decode_float(ElementType type, uint64_t bits);
// Rounds to nearest, ties to even. Beyond the largest value, the result is that value if `saturate` is set or the
// type has nothing better; otherwise it is infinity, or NaN in a type without it.
uint64_t encode_float(ElementType type, double value, bool saturate = false);

template <class T>
constexpr ElementType element_type_of() {
  using enum ElementType;
  if constexpr (std::is_same_v<T, bool>) {
    return Bool;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? F32 : F64;
  } else if constexpr (std::is_signed_v<T>) {
    return sizeof(T) == 1 ? I8 : sizeof(T) == 2 ? I16 : sizeof(T) == 4 ? I32 : I64;
  } else {
    static_assert(std::is_unsigned_v<T>);
    return sizeof(T) == 1 ? U8 : sizeof(T) == 2 ? U16 : sizeof(T) == 4 ? U32 : U64;
  }
}

}  // namespace regraft
