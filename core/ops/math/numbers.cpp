#include "regraft/core/ops/math/numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

// Most x86 processors convert halves in one instruction, which the baseline lacks.
#if defined(__x86_64__) && defined(__linux__)
#define WITH_HALF_INSTRUCTIONS __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define WITH_HALF_INSTRUCTIONS
#endif

namespace regraft::ops {
namespace {

using enum ElementType;

WITH_HALF_INSTRUCTIONS void halves_to_floats(const uint16_t* from, float* to, size_t count) {
  for (size_t k = 0; k < count; ++k) to[k] = std::bit_cast<_Float16>(from[k]);
}

WITH_HALF_INSTRUCTIONS void floats_to_halves(const float* from, uint16_t* to, size_t count) {
  for (size_t k = 0; k < count; ++k) to[k] = std::bit_cast<uint16_t>(static_cast<_Float16>(from[k]));
}

void bfloats_to_floats(const uint16_t* from, float* to, size_t count) {
  for (size_t k = 0; k < count; ++k) to[k] = std::bit_cast<float>(uint32_t{from[k]} << 16);
}

void floats_to_bfloats(const float* from, uint16_t* to, size_t count) {
  for (size_t k = 0; k < count; ++k) {
    const auto bits = std::bit_cast<uint32_t>(from[k]);
    to[k] = std::isnan(from[k]) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
}

uint64_t truncated(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p64) return std::numeric_limits<uint64_t>::max();
  return value >= 0 ? static_cast<uint64_t>(value) : static_cast<int64_t>(std::max(value, -0x1p63));
}

template <class To, class From>
To converted(From value) {
  if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    return static_cast<To>(truncated(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void convert(const From* from, To* to, size_t count) {
  if constexpr (std::same_as<From, To>) {
    std::copy_n(from, count, to);
    return;
  } else if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    // Vector instructions convert to 32 bits only.
    int is_large = 0;
    for (size_t k = 0; k < count; ++k) is_large |= !(std::abs(from[k]) < From(0x1p31));
    if (!is_large) {
      for (size_t k = 0; k < count; ++k) to[k] = static_cast<To>(static_cast<int32_t>(from[k]));
      return;
    }
  }
  for (size_t k = 0; k < count; ++k) to[k] = converted<To>(from[k]);
}

// Calls `visit` with a zero of the C++ type that `type` is stored as. False if there is none.
template <class Visit>
bool with_native_type(ElementType type, const Visit& visit) {
  const auto attempt = [&](auto... zeros) {
    return ((type == element_type_of<decltype(zeros)>() && (visit(zeros), true)) || ...);
  };
  return attempt(float{}, int64_t{}, double{}, int32_t{}, int16_t{}, int8_t{}, uint64_t{}, uint32_t{}, uint16_t{},
                 uint8_t{});
}

template <class T>
T decoded(ElementType type, uint64_t bits) {
  if (is_float(type)) return converted<T>(decode_float(type, bits));
  const int spare = is_signed_integer(type) ? 64 - bit_width(type) : 0;
  return static_cast<T>(static_cast<int64_t>(bits << spare) >> spare);
}

template <class T>
uint64_t encoded(ElementType type, T value) {
  if (is_float(type)) return encode_float(type, static_cast<double>(value));
  return converted<uint64_t>(value);
}

// Halves go through floats, this many at a time.
constexpr size_t kBatch = 256;

}  // namespace

void require_numbers(ElementType type) {
  if (!is_float(type) && !is_integer(type) && type != Bool) {
    throw Unsupported(str("it cannot be computed on {} elements", name_of(type)));
  }
}

void require_floats(ElementType type) {
  if (!is_float(type) || bit_width(type) < 16) {
    throw Unsupported(str("it cannot be computed on {} elements", name_of(type)));
  }
}

void require_same_type(const Tensor& a, const Tensor& b) {
  require(a.type() == b.type(), "its operands are {} and {}, and must be of one type", name_of(a.type()),
          name_of(b.type()));
}

template <class T>
void widen(ElementType type, const std::byte* data, int64_t first, std::span<T> into) {
  const auto native = [&]<class Stored>(Stored) {
    convert(reinterpret_cast<const Stored*>(data) + first, into.data(), into.size());
  };
  if (with_native_type(type, native)) return;
  if (type == Bool) {
    for (size_t k = 0; k < into.size(); ++k) into[k] = data[first + k] != std::byte{};
    return;
  }
  if (type == F16 || type == BF16) {
    std::array<float, kBatch> floats;
    for (size_t at = 0; at < into.size(); at += kBatch) {
      const size_t count = std::min(kBatch, into.size() - at);
      const uint16_t* halves = reinterpret_cast<const uint16_t*>(data) + first + at;
      type == F16 ? halves_to_floats(halves, floats.data(), count) : bfloats_to_floats(halves, floats.data(), count);
      convert(floats.data(), &into[at], count);
    }
    return;
  }
  const int width = bit_width(type);
  for (T& value : into) value = decoded<T>(type, load_bits(data, width, first++));
}

template <class T>
void narrow(ElementType type, std::span<const T> values, std::byte* data, int64_t first) {
  const auto native = [&]<class Stored>(Stored) {
    convert(values.data(), reinterpret_cast<Stored*>(data) + first, values.size());
  };
  if (with_native_type(type, native)) return;
  if (type == Bool) return native(bool{});
  if (type == F16 || type == BF16) {
    std::array<float, kBatch> floats;
    for (size_t at = 0; at < values.size(); at += kBatch) {
      const size_t count = std::min(kBatch, values.size() - at);
      uint16_t* halves = reinterpret_cast<uint16_t*>(data) + first + at;
      convert(&values[at], floats.data(), count);
      type == F16 ? floats_to_halves(floats.data(), halves, count) : floats_to_bfloats(floats.data(), halves, count);
    }
    return;
  }
  const int width = bit_width(type);
  for (const T value : values) store_bits(data, width, first++, encoded(type, value));
}

double rounded(ElementType type, double value) {
  if (type == F64) return value;
  const auto single = static_cast<float>(value);
  return type == F32 ? single : decode_float(type, encode_float(type, single));
}

double largest_float(ElementType type) {
  if (type == F64) return std::numeric_limits<double>::max();
  if (type == F32) return std::numeric_limits<float>::max();
  return decode_float(type, encode_float(type, std::numeric_limits<double>::infinity(), true));
}

bool holds_truncated(ElementType type, double value) {
  const double limit = std::ldexp(1.0, bit_width(type) - is_signed_integer(type));
  return std::trunc(value) >= (is_signed_integer(type) ? -limit : 0) && value < limit;
}

ElementType arithmetic_type(ElementType type) { return type == F16 || type == BF16 ? F32 : type; }

template <class T>
Array<T> load(const Call& call, const Tensor& tensor) {
  require_numbers(tensor.type());
  call.budget().spend(tensor.count());
  const Bytes bytes = tensor.bytes();
  if (tensor.type() == element_type_of<T>()) return {tensor.shape(), {bytes.as<T>().begin(), bytes.as<T>().end()}};
  Array<T> array{tensor.shape(), std::vector<T>(tensor.count())};
  widen<T>(tensor.type(), bytes.data(), 0, array.values);
  return array;
}

template <class T>
Array<T> blank(const Call& call, ElementType type, Ints shape) {
  call.budget().allow_bytes(byte_size_of(type, shape));
  const int64_t count = element_count(shape);
  call.budget().spend(count);
  return {std::move(shape), std::vector<T>(count)};
}

template <class T>
Tensor store(const Call& call, ElementType type, const Array<T>& array) {
  require_numbers(type);
  if (type == element_type_of<T>()) {
    call.budget().allow_bytes(array.values.size() * sizeof(T));
    call.budget().spend(std::ssize(array.values));
    return Tensor::of(array.shape, array.values);
  }
  TensorBuffer buffer = call.allocate(type, array.shape);
  narrow<T>(type, array.values, buffer.bytes().data(), 0);
  return std::move(buffer).finish();
}

template <std::floating_point T>
Array<T> load_moderate(const Call& call, const Tensor& tensor) {
  require_floats(tensor.type());
  Array<T> array = load<T>(call, tensor);
  if (!call.budget().portable_only) return array;
  const double limit = tensor.type() == F64 ? 1e140 : 1e15;
  if (!std::ranges::all_of(array.values, [&](double value) { return std::abs(value) < limit; })) {
    call.not_portable("sums of products of huge numbers or NaN");
  }
  return array;
}

double scalar_operand(const Call& call, size_t index) {
  require(call.tensor(index).count() == 1, "operand {} must have one element", index);
  return call.tensor(index).to_doubles()[0];
}

int64_t integer_operand(const Call& call, size_t index) {
  require(call.tensor(index).count() == 1, "operand {} must have one element", index);
  return call.tensor(index).to_ints()[0];
}

void spend(const Call& call, const Ints& factors) { call.budget().spend(element_count(factors)); }

#define INSTANTIATE(T)                                                        \
  template void widen(ElementType, const std::byte*, int64_t, std::span<T>);  \
  template void narrow(ElementType, std::span<const T>, std::byte*, int64_t); \
  template Array<T> load(const Call&, const Tensor&);                         \
  template Array<T> blank(const Call&, ElementType, Ints);                    \
  template Tensor store(const Call&, ElementType, const Array<T>&);
INSTANTIATE(float)
INSTANTIATE(double)
INSTANTIATE(int64_t)
INSTANTIATE(uint64_t)
template Array<float> load_moderate(const Call&, const Tensor&);
template Array<double> load_moderate(const Call&, const Tensor&);

}  // namespace regraft::ops
