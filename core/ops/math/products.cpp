// Matrix products, plain and quantized, and Det.

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/quantized.h"
#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {
namespace {

using enum ElementType;

void infer_product(const Node& node, Facts& output, ElementType type, size_t second = 1) {
  output.type = Type::tensor(type);
  const auto& a = operand_shape(node, 0);
  const auto& b = operand_shape(node, second);
  if (a && b) output.type.shape = matmul_shape(*a, *b);
}

Dim matmul_cost(const Node& node) {
  const auto& a = operand_shape(node, 0);
  const auto& result = node.output()->shape();
  return a && !a->empty() && result ? product(*result) * a->back() : Dim::unknown();
}

// ONNX Runtime does not broadcast a batch size of 1 to 0.
bool matmul_can_fail(const Node& node) {
  const auto& a = operand_shape(node, 0);
  const auto& b = operand_shape(node, 1);
  if (!a || !b || a->empty() || b->empty()) return true;
  if (a->back() != (*b)[b->size() - std::min<size_t>(2, b->size())]) return true;
  if (b->size() <= 2) return false;
  for (size_t back = 3; back <= std::max(a->size(), b->size()); ++back) {
    const auto size = [&](const Shape& shape) { return back <= shape.size() ? shape[shape.size() - back] : 1; };
    const Dim left = size(*a);
    const Dim right = size(*b);
    if (left != right && !((left == 1 || right == 1) && provably_less(0, left * right))) return true;
  }
  return false;
}

std::vector<Data> run_matmul(const Call& call) {
  const Tensor& a = call.tensor(0);
  const Tensor& b = call.tensor(1);
  require_same_type(a, b);
  return {with_product_carrier(a.type(), [&]<class T>(T) {
    return store(call, a.type(), matmul(call, a.type(), load_factor<T>(call, a), load_factor<T>(call, b)));
  })};
}

Array<int64_t> centered_product(const Call& call, ElementType type, size_t a_zero, size_t b, size_t b_zero) {
  return matmul<float, int64_t>(call, type, load_centered(call, 0, a_zero, -2), load_centered(call, b, b_zero, -1));
}

// One of Gemm's factors, as it is multiplied.
Shape gemm_factor(const Node& node, size_t index) {
  Shape shape = operand_shape(node, index).value_or(Shape(2, Dim::unknown()));
  require(shape.size() == 2, "operand {} must be a matrix", index);
  if (flag(node, index == 0 ? "transA" : "transB")) std::swap(shape[0], shape[1]);
  return shape;
}

void infer_gemm(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(shared_type(node));
  outputs[0].type.shape = matmul_shape(gemm_factor(node, 0), gemm_factor(node, 1));
}

bool gemm_can_fail(const Node& node) {
  const Shape a = gemm_factor(node, 0);
  const Shape b = gemm_factor(node, 1);
  if (a[1] != b[0]) return true;
  if (!node.operand(2)) return false;
  const Shape result{a[0], b[1]};
  const auto& c = operand_shape(node, 2);
  return !c || c->size() > 2 ||
         !std::ranges::equal(*c, std::span(result).last(c->size()),
                             [](const Dim& size, const Dim& wanted) { return size == 1 || size == wanted; });
}

Dim gemm_cost(const Node& node) { return product(gemm_factor(node, 0)) * gemm_factor(node, 1)[1]; }

template <class T>
T scaled(const Call& call, T value, float factor) {
  if constexpr (std::integral<T>) {
    if (factor == 1) return value;
    call.not_portable("the scaling of integers");
    const double exact = static_cast<double>(value) * factor;
    return holds_truncated(I64, exact) ? static_cast<T>(exact) : 0;
  }
  return value * factor;
}

template <class T>
Tensor gemm(const Call& call) {
  const ElementType type = call.tensor(0).type();
  const Tensor& a = call.tensor(0);
  const Tensor& b = call.tensor(1);
  require(a.rank() == 2 && b.rank() == 2, "operand {} must be a matrix", a.rank() == 2 ? 1 : 0);
  Array<T> result = matmul(call, type, load_factor<T>(call, flag(call.node(), "transA") ? transposed(a, {1, 0}) : a),
                           load_factor<T>(call, b), flag(call.node(), "transB"));
  if (const float alpha = call.attribute<float>("alpha"); alpha != 1) {
    for (T& value : result.values) value = scaled(call, value, alpha);
  }
  if (call.has(2)) {
    using Exact = std::conditional_t<std::integral<T>, uint64_t, T>;
    const float beta = call.attribute<float>("beta");
    const Factor<T> c = load_factor<T>(call, call.tensor(2));
    combine_along(std::span(result.values), c.values.data(), Walk::broadcasting(c.shape, result.shape),
                  [&call, beta](T sum, T term) -> T { return static_cast<Exact>(sum) + scaled(call, term, beta); });
  }
  return store(call, type, result);
}

std::vector<Data> run_gemm(const Call& call) {
  require_same_type(call.tensor(0), call.tensor(1));
  if (call.has(2)) require_same_type(call.tensor(0), call.tensor(2));
  return {with_product_carrier(call.tensor(0).type(), [&]<class T>(T) { return gemm<T>(call); })};
}

// By elimination with partial pivoting, in place.
double determinant(std::span<double> matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix.subspan(index * size, size); };
  double result = 1;
  for (int64_t k = 0; k < size; ++k) {
    int64_t pivot = k;
    for (int64_t j = k + 1; j < size; ++j) pivot = std::abs(row(j)[k]) > std::abs(row(pivot)[k]) ? j : pivot;
    if (pivot != k) std::ranges::swap_ranges(row(k), row(pivot));
    result *= pivot == k ? row(k)[k] : -row(k)[k];
    if (row(k)[k] == 0) return 0;
    for (int64_t j = k + 1; j < size; ++j) {
      const double ratio = row(j)[k] / row(k)[k];
      for (int64_t column = k; column < size; ++column) row(j)[column] -= ratio * row(k)[column];
    }
  }
  return result;
}

std::vector<Data> run_det(const Call& call) {
  const Tensor& x = call.tensor(0);
  require(x.rank() >= 2 && x.shape().back() == x.shape()[x.rank() - 2], "its operand must hold square matrices");
  const int64_t size = x.shape().back();
  spend(call, {x.count(), size});
  const Ints axes = normalize_axes({{-2, -1}}, x.rank());
  Array<double> result = blank<double>(call, x.type(), reduced_shape(x.shape(), axes, false));
  Rows<double> matrices(load_moderate(call, x), axes);
  for (int64_t k = 0; k < std::ssize(result.values); ++k) result.values[k] = determinant(matrices[k], size);
  return {store(call, x.type(), result)};
}

}  // namespace

void add_product_ops(Definitions& all) {
  all.push_back({
      .op = "MatMul",
      .infer = [](const Node& node, std::span<Facts> out) { infer_product(node, out[0], shared_type(node)); },
      .kernel = run_matmul,
      .can_fail = matmul_can_fail,
      .cost = matmul_cost,
  });
  all.push_back({
      .op = "MatMulInteger",
      .infer = [](const Node& node, std::span<Facts> out) { infer_product(node, out[0], I32); },
      .kernel =
          [](const Call& call) { return std::vector<Data>{store(call, I32, centered_product(call, I32, 2, 1, 3))}; },
      .cost = matmul_cost,
  });
  all.push_back({
      .op = "QLinearMatMul",
      .infer = [](const Node& node, std::span<Facts> out) { infer_product(node, out[0], operand_type(node, 7), 3); },
      .kernel =
          [](const Call& call) { return std::vector<Data>{requantize(call, centered_product(call, U8, 2, 3, 5), -1)}; },
      .cost = matmul_cost,
  });
  all.push_back({"Gemm", infer_gemm, run_gemm, gemm_can_fail, gemm_cost});
  all.push_back({.op = "Det", .kernel = run_det});
}

}  // namespace regraft::ops
