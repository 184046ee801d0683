// Ops that work along whole axes.

#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

bool has_no_axes(const Builder& b) { return !b.in(1) || known_count(b.in(1)) == 0; }

Ints reduced_axes(const Builder& b) {
  if (!has_no_axes(b)) return normalize_axes(b.ints(1, "axes"), rank_of(b.in()));
  return axes_between(0, b.integer("noop_with_empty_axes") != 0 ? 0 : rank_of(b.in()));
}

// With no axes, each element is a group of its own.
Results lower_idle_reduction(Builder& b) {
  if (!has_no_axes(b)) return {};
  if (b.integer("noop_with_empty_axes") == 0) return b.in(1) ? b.again({b.in()}) : Results();
  const Node& node = b.node();
  Value* x = b.in();
  if (node.is("ReduceL1") || node.is("ReduceL2")) return b.op("Abs", {x});
  return node.is("ReduceSumSquare") ? b.op("Mul", {x, x}) : node.is("ReduceLogSum") ? b.op("Log", {x}) : x;
}

Results lower_mean(Builder& b) {
  const ElementType type = b.in()->element_type();
  // A sum of halves soon overflows.
  Value* x = is_float(type) && bit_width(type) < 32 ? b.cast(b.in(), ElementType::F32) : b.in();
  const Ints axes = reduced_axes(b);
  Value* count = b.list({1});
  for (const int64_t axis : axes) count = b.op("Mul", {count, b.size(x, axis)});
  // ONNX Runtime's mean of no elements is zero.
  if (known_dim(count).range().min < 1) count = b.op("Max", {count, b.list({1})});
  Value* sum = b.reduce("ReduceSum", x, axes, b.integer("keepdims") != 0);
  return b.cast(b.op("Div", {sum, b.cast(b.reshape(count, b.list({})), x->element_type())}), type);
}

// ONNX's definition overflows.
Results lower_log_sum_exp(Builder& b) {
  Value* x = b.in();
  require(is_float(x->element_type()), "it works on integers");
  const Ints axes = reduced_axes(b);
  Value* most = b.reduce("ReduceMax", x, axes);
  most = b.op("Where", {b.op("IsInf", {most}), b.like(x, 0), most});
  Value* sum = b.reduce("ReduceSum", b.op("Exp", {b.op("Sub", {x, most})}), axes);
  Value* result = b.op("Add", {b.op("Log", {sum}), most});
  return b.integer("keepdims") != 0 || axes.empty() ? result : b.op("Squeeze", {result, b.list(axes)});
}

Results lower_global_pool(Builder& b) {
  const Ints axes = axes_between(2, rank_of(b.in()));
  if (!b.node().is("GlobalLpPool")) {
    return b.reduce(b.node().is("GlobalMaxPool") ? "ReduceMax" : "ReduceMean", b.in(), axes);
  }
  const auto p = static_cast<double>(b.integer("p"));
  Value* sum = b.reduce("ReduceSum", b.op("Pow", {b.op("Abs", {b.in()}), b.like(b.in(), p)}), axes);
  return b.op("Pow", {sum, b.like(sum, 1 / p)});
}

Results lower_last_index(Builder& b) {
  if (b.integer("select_last_index") == 0) return {};
  Value* size = b.reshape(b.size(b.in(), b.axis()), b.list({}));
  Value* last = b.op("Sub", {size, b.scalar(1)});
  Value* reversed = b.gather(b.in(), b.axis(), b.op("Sub", {last, b.positions(size)}));
  return b.op("Sub", {last, b.again({reversed}, {}, {"select_last_index"})[0]});
}

// Sorted is one of the orders that an unsorted result may have.
Results lower_top_k(Builder& b) {
  if (b.integer("largest") != 0) {
    return b.integer("sorted") != 0 ? Results() : b.again(b.node().operands(), {}, {"sorted"});
  }
  require(is_float(b.in()->element_type()), "integers cannot all be negated");
  Values results = b.again({b.op("Neg", {b.in()}), b.in(1)}, {}, {"largest", "sorted"});
  results[0] = b.op("Neg", {results[0]});
  return results;
}

// Each round doubles the number of elements that every position has taken in.
Results lower_running(Builder& b) {
  const bool is_sum = b.node().is("CumSum");
  Value* x = b.in();
  const int64_t rank = rank_of(x);
  const int64_t axis = normalize_axis(b.ints(1, "axis").at(0), rank);
  const int64_t length = fixed_size(x, axis);
  const auto shifted = [&](Value* value, int64_t distance) {
    Ints pads(2 * rank);
    const bool is_reverse = b.integer("reverse") != 0;
    pads[is_reverse ? rank + axis : axis] = distance;
    Value* padded = b.op("Pad", {value, b.list(pads), b.like(x, is_sum ? 0 : 1)});
    return b.slice(padded, axis, b.list({is_reverse ? distance : 0}), b.list({length + (is_reverse ? distance : 0)}));
  };
  if (b.integer("exclusive") != 0) x = shifted(x, 1);
  for (int64_t distance = 1; distance < length; distance *= 2)
    x = b.op(is_sum ? "Add" : "Mul", {x, shifted(x, distance)});
  return x;
}

// For an axis of any length. Among floats, the zeros of the triangle would spread a NaN or an infinity.
Results running_sum_by_product(Builder& b) {
  Value* x = b.in();
  if (!is_integer(x->element_type())) return {};
  const int64_t rank = rank_of(x);
  const int64_t axis = normalize_axis(b.ints(1, "axis").at(0), rank);
  Ints order = axes_between(0, rank);
  std::swap(order[axis], order.back());
  Values places{b.positions(b.size(x, axis), 0, 2), b.positions(b.size(x, axis), 1, 2)};
  if (b.integer("reverse") != 0) std::swap(places[0], places[1]);
  Value* triangle = b.cast(b.op(b.integer("exclusive") != 0 ? "Less" : "LessOrEqual", places), x->element_type());
  return b.transpose(b.op("MatMul", {b.transpose(x, order), triangle}), order);
}

}  // namespace

Table reduction_lowerings() {
  return {
      {"lower-idle-reduction",
       {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd",
        "ReduceSum", "ReduceSumSquare"},
       lower_idle_reduction},
      {"lower-mean", {"ReduceMean"}, lower_mean},
      {"lower-log-sum-exp", {"ReduceLogSumExp"}, lower_log_sum_exp},
      {"lower-global-pool", {"GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"}, lower_global_pool},
      {"lower-last-index", {"ArgMax", "ArgMin"}, lower_last_index},
      {"lower-top-k", {"TopK"}, lower_top_k},
      {"lower-running", {"CumSum", "CumProd"}, lower_running},
      {"lower-running-sum", {"CumSum"}, running_sum_by_product},
  };
}

}  // namespace regraft::passes::lowering
