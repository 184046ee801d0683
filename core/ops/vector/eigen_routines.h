#pragma once

// Eigen would size its blocks by the processor's caches, and the order of a sum must be the same everywhere.
#define EIGEN_NO_CPUID
#include <cstring>
#include <numbers>

#include <Eigen/Core>
#include <unsupported/Eigen/SpecialFunctions>

#include "regraft/core/ops/vector/routines.h"

// Each source that includes this gets a copy for its own instruction set.
namespace regraft::ops {
namespace {

template <class T>
void add_eigen_product(const Product<T>& product) {
  using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Stride = Eigen::OuterStride<>;
  using Given = Eigen::Map<const Dense, Eigen::Unaligned, Stride>;
  const auto& [a, b, into, rows, depth, columns, b_is_transposed, a_stride, b_stride, into_stride] = product;
  // A product of matrices first copies `b` into blocks, which a few rows do not repay.
  const int64_t step = rows < 4 && columns >= 32 ? 1 : rows;
  for (int64_t row = 0; row < rows; row += step) {
    const Given left(a + row * a_stride, step, depth, Stride(a_stride));
    Eigen::Map<Dense, Eigen::Unaligned, Stride> sums(into + row * into_stride, step, columns, Stride(into_stride));
    if (b_is_transposed) {
      sums.noalias() += left * Given(b, columns, depth, Stride(b_stride)).transpose();
    } else {
      sums.noalias() += left * Given(b, depth, columns, Stride(b_stride));
    }
  }
}

using Block = Eigen::Array<float, 16, 1>;

// The last block is padded, so that a result does not depend on where its element lies.
template <class Function>
[[gnu::flatten]] void map_blocks(float* values, size_t count, Function function) {
  constexpr size_t kSize = Block::SizeAtCompileTime;
  const size_t whole = count / kSize * kSize;
  Block last = Block::Ones();
  std::memcpy(last.data(), values + whole, (count - whole) * sizeof(float));
  for (size_t at = 0; at < count; at += kSize) {
    Eigen::Map<Block> block(at < whole ? values + at : last.data());
    block = function(block);
  }
  std::memcpy(values + whole, last.data(), (count - whole) * sizeof(float));
}

inline void apply_eigen_curve(QuickCurve curve, float alpha, float* values, size_t count) {
  using X = const Block&;
  static constexpr float kRootOfHalf = std::numbers::sqrt2_v<float> / 2;
  static constexpr float kRootOfTwoOverPi = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  const auto map = [&](auto function) { map_blocks(values, count, function); };
  const auto softplus = [](X x) -> Block { return x.max<Eigen::PropagateNaN>(0.0F) + (-x.abs()).exp().log1p(); };
  switch (curve) {
    case QuickCurve::Cos: return map([](X x) -> Block { return x.cos(); });
    case QuickCurve::Elu: return map([=](X x) -> Block { return (x < 0).select(alpha * x.expm1(), x); });
    case QuickCurve::Erf: return map([](X x) -> Block { return x.erf(); });
    case QuickCurve::Exp: return map([](X x) -> Block { return x.exp(); });
    case QuickCurve::Gelu: return map([](X x) -> Block { return 0.5F * x * (1 + (x * kRootOfHalf).erf()); });
    case QuickCurve::GeluByTanh:
      return map([](X x) -> Block { return 0.5F * x * (1 + (kRootOfTwoOverPi * (x + 0.044715F * x.cube())).tanh()); });
    case QuickCurve::Log: return map([](X x) -> Block { return x.log(); });
    case QuickCurve::Mish: return map([=](X x) -> Block { return x * softplus(x).tanh(); });
    case QuickCurve::Sigmoid: return map([](X x) -> Block { return x.logistic(); });
    case QuickCurve::Sin: return map([](X x) -> Block { return x.sin(); });
    case QuickCurve::Softplus: return map(softplus);
    case QuickCurve::Swish: return map([=](X x) -> Block { return x * (alpha * x).logistic(); });
    case QuickCurve::Tanh: return map([](X x) -> Block { return x.tanh(); });
  }
}

}  // namespace
}  // namespace regraft::ops
