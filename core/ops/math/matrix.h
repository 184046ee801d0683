#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "regraft/core/ops/math/numbers.h"
#include "regraft/core/ops/vector/routines.h"

namespace regraft::ops {

void add_product(const Call& call, const Product<float>& product);
void add_product(const Call& call, const Product<double>& product);
// Integers wrap.
void add_product(const Call& call, const Product<int64_t>& product);
// Exact, for floats that hold integers of at most 255 in size.
void add_product(const Call& call, const Product<float, int64_t>& product);

// An operand's elements in a carrier, to be read only. They may be the tensor's own.
template <class T>
struct Factor {
  Factor(Array<T> array) : shape(std::move(array.shape)) {
    const auto held = std::make_shared<const std::vector<T>>(std::move(array.values));
    values = *held;
    owner = held;
  }
  explicit Factor(const Tensor& tensor) : shape(tensor.shape()), bytes(tensor.bytes()), values(bytes.as<T>()) {}

  Ints shape;
  Bytes bytes;
  std::shared_ptr<const void> owner;
  std::span<const T> values;
};

template <class T>
Factor<T> load_factor(const Call& call, const Tensor& tensor) {
  if (tensor.type() == element_type_of<T>() && !call.budget().portable_only) {
    call.budget().spend(tensor.count());
    return Factor<T>(tensor);
  }
  if constexpr (std::floating_point<T>) {
    return load_moderate<T>(call, tensor);
  } else {
    return load<T>(call, tensor);
  }
}

// As NumPy's matmul. Throws an Error if fixed sizes clash.
Shape matmul_shape(const Shape& a, const Shape& b);
// For the carriers that add_product takes. The budget must allow the result as `type`.
template <class T, class Sum = T>
Array<Sum> matmul(const Call& call, ElementType type, const Factor<T>& a, const Factor<T>& b,
                  bool b_is_transposed = false);

// Calls `visit` with a zero of the carrier that products of the float `type` are summed in.
template <class Visit>
Tensor with_float_product_carrier(ElementType type, const Visit& visit) {
  return type == ElementType::F64 ? visit(double{}) : visit(float{});
}

// The same for integers too.
template <class Visit>
Tensor with_product_carrier(ElementType type, const Visit& visit) {
  return is_integer(type) ? visit(int64_t{}) : with_float_product_carrier(type, visit);
}

}  // namespace regraft::ops
