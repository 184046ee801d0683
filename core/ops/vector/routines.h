#pragma once

#include <cstddef>
#include <cstdint>

// The inner loops that come from Eigen. They are compiled once for every processor, and once more with AVX2 and FMA.
namespace regraft::ops {

// Adds `a` [rows, depth] times `b` [depth, columns] to `into`. All are row-major, with strides from row to row.
template <class T, class Sum = T>
struct Product {
  const T* a;
  const T* b;
  Sum* into;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  // It is stored as [columns, depth].
  bool b_is_transposed = false;
  int64_t a_stride = depth;
  int64_t b_stride = b_is_transposed ? depth : columns;
  int64_t into_stride = columns;
};

// Functions that have a vectorized form, which is good to a few units in the last place. Elu and Swish take an alpha.
enum class QuickCurve { Cos, Elu, Erf, Exp, Gelu, GeluByTanh, Log, Mish, Sigmoid, Sin, Softplus, Swish, Tanh };

struct Routines {
  void (*add_product)(const Product<float>& product);
  void (*apply_curve)(QuickCurve curve, float alpha, float* values, size_t count);
};

// These give the same bytes on every processor.
extern const Routines kBaselineRoutines;
void add_double_product(const Product<double>& product);

extern const Routines kAvx2Routines;
const Routines& fastest_routines();

}  // namespace regraft::ops
