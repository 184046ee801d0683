// Ops that work along one axis: ArgMax and ArgMin, TopK, running sums and products, Softmax and its kin.

#include <algorithm>
#include <bit>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/math/spans.h"

namespace regraft::ops {
namespace {

using enum ElementType;

int64_t axis_of(const Node& node, size_t rank) { return normalize_axis(node.attribute<int64_t>("axis"), rank); }

template <class T>
Rows<T> load_for_ranking(const Call& call, int64_t axis) {
  Array<T> array = load<T>(call, call.tensor(0));
  if (call.budget().portable_only && has_nan(std::span(array.values))) call.not_portable("the rank of NaN");
  return {std::move(array), {axis}};
}

// A strict order, in which NaN comes first.
template <class T>
bool ranks_before(T a, T b, bool largest) {
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(b);
  return largest ? a > b : a < b;
}

std::vector<Data> run_arg_extreme(const Call& call) {
  const Tensor& x = call.tensor(0);
  const int64_t axis = axis_of(call.node(), x.rank());
  require(x.shape()[axis] > 0, "axis {} is empty", axis);
  const bool largest = call.node().is("ArgMax");
  const bool last = flag(call.node(), "select_last_index");
  TensorBuffer result = call.allocate(I64, reduced_shape(x.shape(), {axis}, flag(call.node(), "keepdims")));
  with_narrow_carrier(x.type(), [&]<class T>(T) {
    Rows<T> rows = load_for_ranking<T>(call, axis);
    for (int64_t index = 0; index < rows.count(); ++index) {
      const std::span<T> row = rows[index];
      int64_t best = 0;
      for (int64_t k = 1; k < std::ssize(row); ++k) {
        if (last ? !ranks_before(row[best], row[k], largest) : ranks_before(row[k], row[best], largest)) best = k;
      }
      result.as<int64_t>()[index] = best;
    }
  });
  return {std::move(result).finish()};
}

void infer_arg_extreme(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(I64);
  if (const auto& shape = operand_shape(node, 0)) {
    outputs[0].type.shape = reduced_shape(*shape, {axis_of(node, shape->size())}, flag(node, "keepdims"));
  }
}

bool arg_extreme_can_fail(const Node& node) {
  const auto& shape = operand_shape(node, 0);
  return !shape || !provably_less(0, (*shape)[axis_of(node, shape->size())]);
}

// The positions of the `count` first in rank. Of equals, the earlier comes first.
template <class T>
Ints top_positions(std::span<const T> row, int64_t count, bool largest) {
  Ints order = identity_permutation(row.size());
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](int64_t a, int64_t b) {
    return ranks_before(row[a], row[b], largest) || (a < b && !ranks_before(row[b], row[a], largest));
  });
  order.resize(count);
  return order;
}

std::vector<Data> run_top_k(const Call& call) {
  const Tensor& x = call.tensor(0);
  const int64_t axis = axis_of(call.node(), x.rank());
  const int64_t count = integer_operand(call, 1);
  require(count >= 0 && count <= x.shape()[axis], "it cannot take {} of {} elements", count, x.shape()[axis]);
  if (count > 1 && !flag(call.node(), "sorted")) call.not_portable("the order of an unsorted TopK");
  spend(call, {x.count(), std::bit_width(static_cast<uint64_t>(count))});
  Ints shape = x.shape();
  shape[axis] = count;
  return with_carrier(x.type(), [&]<class T>(T) -> std::vector<Data> {
    Rows<T> rows = load_for_ranking<T>(call, axis);
    Rows<T> values(blank<T>(call, x.type(), shape), {axis});
    Rows<int64_t> indices(blank<int64_t>(call, I64, shape), {axis});
    for (int64_t index = 0; index < values.count(); ++index) {
      const Ints top = top_positions<T>(rows[index], count, flag(call.node(), "largest"));
      std::ranges::copy(top, indices[index].begin());
      for (int64_t k = 0; k < count; ++k) values[index][k] = rows[index][top[k]];
    }
    return {store(call, x.type(), std::move(values).restored()), store(call, I64, std::move(indices).restored())};
  });
}

void infer_top_k(const Node& node, std::span<Facts> outputs) {
  for (size_t k = 0; k < outputs.size(); ++k) outputs[k].type = Type::tensor(k == 0 ? operand_type(node, 0) : I64);
  std::optional<Shape> shape = operand_shape(node, 0);
  if (shape) (*shape)[axis_of(node, shape->size())] = known_dim(node.operand(1));
  for (Facts& output : outputs) output.type.shape = shape;
}

template <class T>
void accumulate(const Node& node, ElementType type, std::span<T> row) {
  using Exact = std::conditional_t<std::integral<T>, uint64_t, T>;
  const bool multiplies = node.is("CumProd");
  const bool exclusive = flag(node, "exclusive");
  const bool reverse = flag(node, "reverse");
  Exact total = multiplies ? 1 : 0;
  for (size_t k = 0; k < row.size(); ++k) {
    T& value = row[reverse ? row.size() - 1 - k : k];
    const Exact before = total;
    total = multiplies ? total * static_cast<Exact>(value) : total + static_cast<Exact>(value);
    if constexpr (std::floating_point<T>) total = type == F64 ? total : static_cast<float>(total);
    value = static_cast<T>(exclusive ? before : total);
  }
}

std::vector<Data> run_cumulative(const Call& call) {
  const Tensor& x = call.tensor(0);
  const int64_t axis = normalize_axis(integer_operand(call, 1), x.rank());
  return {with_carrier(x.type(), [&]<class T>(T) {
    Rows<T> rows(load<T>(call, x), {axis});
    for (int64_t k = 0; k < rows.count(); ++k) accumulate(call.node(), x.type(), rows[k]);
    return store(call, x.type(), std::move(rows).restored());
  })};
}

bool cumulative_can_fail(const Node& node) {
  const auto axis = known_int(node.operand(1));
  const auto rank = required_operand(node, 0).rank();
  if (!axis || !rank || node.operand(1)->rank() > 1U) return true;
  normalize_axis(*axis, *rank);
  return false;
}

enum class RowFunction { Softmax, LogSoftmax, Hardmax };

template <class T>
void log_softmax(std::span<T> row) {
  subtract_largest(row);
  std::vector<T> powers(row.begin(), row.end());
  exponentiate(std::span(powers));
  const auto offset = static_cast<T>(std::log(sum_of(std::span(powers))));
  for (T& value : row) value -= offset;
}

template <class T>
void hardmax(std::span<T> row) {
  T& top = *std::ranges::max_element(row);
  std::ranges::fill(row, 0);
  top = 1;
}

// Before opset 13 these ops took all the axes from the given one on.
std::vector<Data> map_rows(const Call& call, RowFunction function, bool flattens) {
  const Tensor& x = call.tensor(0);
  require_floats(x.type());
  const int64_t axis = axis_of(call.node(), x.rank());
  return {with_float_carrier(call, x.type(), [&]<class T>(T) {
    Rows<T> rows(load<T>(call, x), flattens ? axes_from(axis, x.rank()) : Ints{axis});
    for (int64_t k = 0, count = rows.count(); k < count; ++k) {
      const std::span<T> row = rows[k];
      if (call.budget().portable_only && (has_nan(row) || std::isinf(largest_of(row)))) {
        call.not_portable("a row with no finite maximum");
      }
      function == RowFunction::Softmax   ? softmax(row)
      : function == RowFunction::Hardmax ? hardmax(row)
                                         : log_softmax(row);
    }
    return store(call, x.type(), std::move(rows).restored());
  })};
}

template <RowFunction function, bool flattens>
std::vector<Data> run_softmax(const Call& call) {
  return map_rows(call, function, flattens);
}

bool softmax_can_fail(const Node& node) {
  const auto rank = required_operand(node, 0).rank();
  if (rank) axis_of(node, *rank);
  return !rank;
}

template <RowFunction function>
void add_softmax(Definitions& all, const std::string& op) {
  all.push_back({op, infer_like_operand, run_softmax<function, false>, softmax_can_fail});
  for (const char* version : {"_v1", "_v11"}) {
    all.push_back({op + version, infer_like_operand, run_softmax<function, true>, softmax_can_fail});
  }
}

}  // namespace

void add_along_axis_ops(Definitions& all) {
  for (const Name op : {"ArgMax", "ArgMin"})
    all.push_back({op, infer_arg_extreme, run_arg_extreme, arg_extreme_can_fail});
  for (const Name op : {"CumSum", "CumProd"})
    all.push_back({op, infer_like_operand, run_cumulative, cumulative_can_fail});
  all.push_back({"TopK", infer_top_k, run_top_k});
  add_softmax<RowFunction::Softmax>(all, "Softmax");
  add_softmax<RowFunction::LogSoftmax>(all, "LogSoftmax");
  add_softmax<RowFunction::Hardmax>(all, "Hardmax");
}

}  // namespace regraft::ops
