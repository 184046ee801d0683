#pragma once

#include <cstdint>

#include "regraft/core/ops/math/numbers.h"

namespace regraft::ops {

// Adds the product of `a` [rows, depth] and `b` [depth, columns] to `into`. All are row-major. Integers wrap.
void add_product(const float* a, const float* b, float* into, int64_t rows, int64_t depth, int64_t columns);
void add_product(const double* a, const double* b, double* into, int64_t rows, int64_t depth, int64_t columns);
void add_product(const int64_t* a, const int64_t* b, int64_t* into, int64_t rows, int64_t depth, int64_t columns);

// As NumPy's matmul. Throws an Error if fixed sizes clash.
Shape matmul_shape(const Shape& a, const Shape& b);
// For float, double and int64_t. The budget must allow the result as `type`.
template <class T>
Array<T> matmul(const Call& call, ElementType type, const Array<T>& a, const Array<T>& b);

// Calls `visit` with a zero of the carrier that products of `type` are summed in.
template <class Visit>
Tensor with_product_carrier(ElementType type, const Visit& visit) {
  if (is_integer(type)) return visit(int64_t{});
  return type == ElementType::F64 ? visit(double{}) : visit(float{});
}

template <class T>
Array<T> load_factor(const Call& call, const Tensor& tensor) {
  if constexpr (std::floating_point<T>) {
    return load_moderate<T>(call, tensor);
  } else {
    return load<T>(call, tensor);
  }
}

}  // namespace regraft::ops
