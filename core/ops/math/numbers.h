#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <vector>

#include "regraft/core/evaluate.h"

// Kernels compute in a carrier, one of float, double, int64_t and uint64_t, and narrow their results afterwards.
// A double is wide enough that one f32 operation done in it, and then rounded, gives the very f32 result.
namespace regraft::ops {

// From here on a double skips integers. ONNX Runtime takes some integer ops through doubles.
inline constexpr int64_t kExactIntegers = int64_t{1} << 53;

// These throw Unsupported for a type whose elements are not real numbers or bools.
void require_numbers(ElementType type);
void require_floats(ElementType type);
// Throws an Error if they differ.
void require_same_type(const Tensor& a, const Tensor& b);

// Calls `visit` with a zero of the carrier that holds every value of `type`.
template <class Visit>
auto with_carrier(ElementType type, const Visit& visit) {
  require_numbers(type);
  if (is_float(type)) return visit(double{});
  return type == ElementType::U64 ? visit(uint64_t{}) : visit(int64_t{});
}

// The same, with float for the types that it holds. One operation then rounds as the type itself would.
template <class Visit>
auto with_narrow_carrier(ElementType type, const Visit& visit) {
  return is_float(type) && type != ElementType::F64 ? visit(float{}) : with_carrier(type, visit);
}

// For kernels of several steps. Folding has the precision of doubles, and a run has the speed of floats.
template <class Visit>
auto with_float_carrier(const Call& call, ElementType type, const Visit& visit) {
  return call.budget().portable_only || type == ElementType::F64 ? visit(double{}) : visit(float{});
}

// Converts the elements from number `first` on. Integers wrap; a float is truncated, and saturates at 64 bits.
template <class T>
void widen(ElementType type, const std::byte* data, int64_t first, std::span<T> into);
template <class T>
void narrow(ElementType type, std::span<const T> values, std::byte* data, int64_t first);

// The nearest value of a float type.
double rounded(ElementType type, double value);
// The largest finite value of a float type of 16 bits or more.
double largest_float(ElementType type);
// Whether an integer type holds the value, once it is truncated.
bool holds_truncated(ElementType type, double value);
// The type in which runtimes do the arithmetic of `type`.
ElementType arithmetic_type(ElementType type);

// A tensor's elements in a carrier.
template <class T>
struct Array {
  Ints shape;
  std::vector<T> values;
};

// Spends the work of reading it.
template <class T>
Array<T> load(const Call& call, const Tensor& tensor);
// Zeros, if the budget allows a result of this type and shape.
template <class T>
Array<T> blank(const Call& call, ElementType type, Ints shape);
template <class T>
Tensor store(const Call& call, ElementType type, const Array<T>& array);

// For kernels that sum products. Whether those overflow, and where a NaN or an infinity ends up, depends on a runtime's
// algorithm, so only moderate values are portable.
template <std::floating_point T = double>
Array<T> load_moderate(const Call& call, const Tensor& tensor);

// The only element of an operand.
double scalar_operand(const Call& call, size_t index);
int64_t integer_operand(const Call& call, size_t index);

// Spends the product of the factors.
void spend(const Call& call, const Ints& factors);

}  // namespace regraft::ops
