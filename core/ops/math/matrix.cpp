#include "regraft/core/ops/math/matrix.h"

// Eigen would size its blocks by the processor's caches, and the order of a sum must be the same everywhere.
#define EIGEN_NO_CPUID
#include <Eigen/Core>

#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

template <class T>
void add_float_product(const T* a, const T* b, T* into, int64_t rows, int64_t depth, int64_t columns) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Eigen::Map<Matrix>(into, rows, columns).noalias() +=
      Eigen::Map<const Matrix>(a, rows, depth) * Eigen::Map<const Matrix>(b, depth, columns);
}

// What comes before the matrix's two axes.
template <class Size>
std::vector<Size> batch_of(const std::vector<Size>& shape) {
  return {shape.begin(), shape.end() - std::min<int64_t>(2, std::ssize(shape))};
}

}  // namespace

void add_product(const float* a, const float* b, float* into, int64_t rows, int64_t depth, int64_t columns) {
  add_float_product(a, b, into, rows, depth, columns);
}

void add_product(const double* a, const double* b, double* into, int64_t rows, int64_t depth, int64_t columns) {
  add_float_product(a, b, into, rows, depth, columns);
}

void add_product(const int64_t* a, const int64_t* b, int64_t* into, int64_t rows, int64_t depth, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, into += columns) {
    for (int64_t k = 0; k < depth; ++k) {
      const auto factor = static_cast<uint64_t>(*a++);
      for (int64_t column = 0; column < columns; ++column) {
        into[column] = static_cast<int64_t>(into[column] + factor * b[k * columns + column]);
      }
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

template <class T>
Array<T> matmul(const Call& call, ElementType type, const Array<T>& a, const Array<T>& b) {
  Array<T> result = blank<T>(call, type, *to_ints(matmul_shape(to_shape(a.shape), to_shape(b.shape))));
  const int64_t rows = a.shape.size() > 1 ? a.shape[a.shape.size() - 2] : 1;
  const int64_t depth = a.shape.back();
  const int64_t columns = b.shape.size() > 1 ? b.shape.back() : 1;
  spend(call, {std::ssize(result.values), depth});
  const Ints batch = broadcast_sizes(batch_of(a.shape), batch_of(b.shape));
  Walk left = Walk::broadcasting(batch_of(a.shape), batch);
  Walk right = Walk::broadcasting(batch_of(b.shape), batch);
  for (size_t at = 0; at < result.values.size(); at += rows * columns) {
    add_product(a.values.data() + left.next() * rows * depth, b.values.data() + right.next() * depth * columns,
                &result.values[at], rows, depth, columns);
  }
  return result;
}

template Array<float> matmul(const Call&, ElementType, const Array<float>&, const Array<float>&);
template Array<double> matmul(const Call&, ElementType, const Array<double>&, const Array<double>&);
template Array<int64_t> matmul(const Call&, ElementType, const Array<int64_t>&, const Array<int64_t>&);

}  // namespace regraft::ops
