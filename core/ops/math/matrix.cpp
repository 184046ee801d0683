#include "regraft/core/ops/math/matrix.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

// What comes before the matrix's two axes.
template <class Size>
std::vector<Size> batch_of(const std::vector<Size>& shape) {
  return {shape.begin(), shape.end() - std::min<int64_t>(2, std::ssize(shape))};
}

}  // namespace

void add_product(const Call& call, const Product<float>& product) {
  (call.budget().portable_only ? kBaselineRoutines : fastest_routines()).add_product(product);
}

void add_product(const Call& /*call*/, const Product<double>& product) { add_double_product(product); }

void add_product(const Call& /*call*/, const Product<int64_t>& product) {
  const int64_t column_step = product.b_is_transposed ? product.b_stride : 1;
  const int64_t depth_step = product.b_is_transposed ? 1 : product.b_stride;
  for (int64_t row = 0; row < product.rows; ++row) {
    int64_t* sums = product.into + row * product.into_stride;
    for (int64_t k = 0; k < product.depth; ++k) {
      const auto factor = static_cast<uint64_t>(product.a[row * product.a_stride + k]);
      for (int64_t column = 0; column < product.columns; ++column) {
        sums[column] = static_cast<int64_t>(sums[column] + factor * product.b[k * depth_step + column * column_step]);
      }
    }
  }
}

void add_product(const Call& /*call*/, const Product<float, int64_t>& product) {
  // No sum of this many terms reaches 2^24, so floats hold each exactly.
  constexpr int64_t kExactDepth = 256;
  const int64_t columns = product.columns;
  const int64_t depth_step = product.b_is_transposed ? 1 : product.b_stride;
  std::vector<float> part(product.rows * columns);
  for (int64_t k = 0; k < product.depth; k += kExactDepth) {
    fastest_routines().add_product({product.a + k, product.b + k * depth_step, part.data(), product.rows,
                                    std::min(kExactDepth, product.depth - k), columns, product.b_is_transposed,
                                    product.a_stride, product.b_stride});
    for (int64_t row = 0; row < product.rows; ++row) {
      int64_t* sums = product.into + row * product.into_stride;
      float* terms = &part[row * columns];
      for (int64_t j = 0; j < columns; ++j) sums[j] += static_cast<int32_t>(std::exchange(terms[j], 0));
    }
  }
}

Shape matmul_shape(const Shape& a, const Shape& b) {
  require(!a.empty() && !b.empty(), "a scalar has no matrix product");
  const Dim& depth = b[b.size() - std::min<size_t>(2, b.size())];
  if (provably_different(a.back(), depth)) {
    fail("the inner sizes {} and {} differ", a.back().to_string(), depth.to_string());
  }
  Shape shape = broadcast(batch_of(a), batch_of(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

template <class T, class Sum>
Array<Sum> matmul(const Call& call, ElementType type, const Factor<T>& a, const Factor<T>& b, bool b_is_transposed) {
  Shape right_shape = to_shape(b.shape);
  if (b_is_transposed) std::swap(right_shape.end()[-2], right_shape.back());
  Array<Sum> result = blank<Sum>(call, type, *to_ints(matmul_shape(to_shape(a.shape), right_shape)));
  const int64_t count = std::ssize(result.values);
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.size() > 1 ? *right_shape.back().constant() : 1;
  spend(call, {count, depth});
  if (count == 0 || depth == 0) return result;
  const auto multiply = [&](int64_t left, int64_t right, int64_t at, int64_t rows) {
    add_product(call, Product<T, Sum>{&a.values[left], &b.values[right], &result.values[at], rows, depth, columns,
                                      b_is_transposed});
  };
  if (std::ssize(b.values) == depth * columns) {
    multiply(0, 0, 0, count / columns);
    return result;
  }
  const int64_t rows = a.shape.size() > 1 ? a.shape[a.shape.size() - 2] : 1;
  const Ints batch = broadcast_sizes(batch_of(a.shape), batch_of(b.shape));
  Walk left = Walk::broadcasting(batch_of(a.shape), batch);
  Walk right = Walk::broadcasting(batch_of(b.shape), batch);
  for (int64_t at = 0; at < count; at += rows * columns) {
    multiply(left.next() * rows * depth, right.next() * depth * columns, at, rows);
  }
  return result;
}

template Array<float> matmul(const Call&, ElementType, const Factor<float>&, const Factor<float>&, bool);
template Array<double> matmul(const Call&, ElementType, const Factor<double>&, const Factor<double>&, bool);
template Array<int64_t> matmul(const Call&, ElementType, const Factor<int64_t>&, const Factor<int64_t>&, bool);
template Array<int64_t> matmul(const Call&, ElementType, const Factor<float>&, const Factor<float>&, bool);

}  // namespace regraft::ops
