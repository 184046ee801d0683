// Gemm, MatMul and Einsum.
#include <algorithm>

#include "regraft/core/ops/math/einsum.h"
#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

Results lower_gemm(Builder& b) {
  const auto matrix = [&](size_t index, const char* flip) {
    return b.integer(flip) != 0 ? b.transpose(b.in(index), {1, 0}) : b.in(index);
  };
  const auto scaled = [&](Value* value, const char* factor) {
    require(b.real(factor) == 1 || is_float(value->element_type()), "it scales integers");
    return b.real(factor) == 1 ? value : b.op("Mul", {value, b.like(value, b.real(factor))});
  };
  Value* product = scaled(b.op("MatMul", {matrix(0, "transA"), matrix(1, "transB")}), "alpha");
  return b.in(2) && b.real("beta") != 0 ? b.op("Add", {product, scaled(b.in(2), "beta")}) : product;
}

Results matmul_by_gemm(Builder& b) {
  Value* x = b.in();
  require(rank_of(b.in(1)) == 2 && rank_of(x) > 0, "its right operand is not a matrix");
  const int64_t last = rank_of(x) - 1;
  Value* product = b.op("Gemm", {merge_leading_axes(b, x, last), b.in(1)});
  return b.reshape(product, b.concat({b.sizes(x, 0, last), b.size(b.in(1), 1)}));
}

using ops::Labels;

Labels joined(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.append_range(part);
  return all;
}

// An operand of an Einsum, or the product of several.
struct Term {
  Value* value;
  Labels labels;

  bool has(int64_t label) const { return std::ranges::contains(labels, label); }
  int64_t axis_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  // With an axis of size 1 for each label that it lacks.
  Value* in_order(Builder& b, const Labels& order) const {
    Ints perm;
    Ints missing;
    for (int64_t k = 0; k < std::ssize(order); ++k)
      has(order[k]) ? perm.push_back(axis_of(order[k])) : missing.push_back(k);
    return b.unsqueeze(b.transpose(value, perm), missing);
  }
};

void take_diagonals(Builder& b, Term& term) {
  for (size_t second = 0; second < term.labels.size(); ++second) {
    const int64_t label = term.labels[second];
    const int64_t first = term.axis_of(label);
    if (std::cmp_equal(first, second)) continue;
    Ints perm{first, static_cast<int64_t>(second)};
    Labels rest{label};
    for (int64_t axis = 0; axis < std::ssize(term.labels); ++axis) {
      if (axis == perm[0] || axis == perm[1]) continue;
      perm.push_back(axis);
      rest.push_back(term.labels[axis]);
    }
    Value* size = b.size(term.value, first);
    Value* places = b.op("Mul", {b.positions(size), b.op("Add", {size, b.list({1})})});
    term = {b.gather(merge_leading_axes(b, b.transpose(term.value, perm), 2), 0, places), rest};
    return take_diagonals(b, term);
  }
}

void sum_out(Builder& b, Term& term, const Labels& needed) {
  const auto is_spent = [&](int64_t label) { return !std::ranges::contains(needed, label); };
  Ints axes;
  for (const int64_t label : term.labels) {
    if (is_spent(label)) axes.push_back(term.axis_of(label));
  }
  term.value = b.reduce("ReduceSum", term.value, axes, false);
  std::erase_if(term.labels, is_spent);
}

// Einsum broadcasts along the axes that it sums over, and MatMul does not.
void stretch(Builder& b, Term& term, const Term& other, int64_t label) {
  const Dim size = shape_of(term.value)[term.axis_of(label)];
  if (size == shape_of(other.value)[other.axis_of(label)] || provably_different(size, 1)) return;
  Value* ones = b.list(Ints(term.labels.size() - term.axis_of(label) - 1, 1));
  term.value = b.op("Expand", {term.value, b.concat({b.size(other.value, other.axis_of(label)), ones})});
}

// The axes from `first` to before `middle` become one, and so do those from there on.
Value* as_matrices(Builder& b, Value* value, int64_t first, int64_t middle) {
  return b.reshape(value, b.concat({b.sizes(value, 0, first), b.count(value, first, middle),
                                    b.count(value, middle, rank_of(value))}));
}

Term multiply(Builder& b, Term left, Term right, const Labels& needed) {
  sum_out(b, left, joined({needed, right.labels}));
  sum_out(b, right, joined({needed, left.labels}));
  Labels batch;
  Labels rows;
  Labels inner;
  for (const int64_t label : left.labels) {
    (!right.has(label) ? rows : std::ranges::contains(needed, label) ? batch : inner).push_back(label);
  }
  Labels columns = right.labels;
  std::erase_if(columns, [&](int64_t label) { return left.has(label); });
  if (inner.empty()) {
    const Labels order = joined({left.labels, columns});
    return {b.op("Mul", {left.in_order(b, order), right.in_order(b, order)}), order};
  }
  for (const int64_t label : inner) {
    stretch(b, left, right, label);
    stretch(b, right, left, label);
  }
  Value* x = left.in_order(b, joined({batch, rows, inner}));
  Value* y = right.in_order(b, joined({batch, inner, columns}));
  const int64_t x_split = std::ssize(batch) + std::ssize(rows);
  const int64_t y_split = std::ssize(batch) + std::ssize(inner);
  // A lone matrix serves any number of leading axes.
  const int64_t leading = batch.empty() && !rows.empty() ? x_split - 1 : std::ssize(batch);
  Value* product = b.op("MatMul", {as_matrices(b, x, leading, x_split), as_matrices(b, y, std::ssize(batch), y_split)});
  const Values sizes{b.sizes(product, 0, leading), b.sizes(x, leading, x_split), b.sizes(y, y_split, rank_of(y))};
  return {b.reshape(product, b.concat(sizes)), joined({batch, rows, columns})};
}

Results lower_einsum(Builder& b) {
  const auto equation = ops::known_equation(b.node());
  require(equation, "the rank of an operand, or the order of its result's axes, is unknown");
  Term product{};
  for (size_t k = 0; k < equation->operands.size(); ++k) {
    Term term{b.in(k), equation->operands[k]};
    take_diagonals(b, term);
    Labels needed = equation->result;
    for (const Labels& later : std::span(equation->operands).subspan(k + 1)) needed.append_range(later);
    product = k == 0 ? term : multiply(b, product, term, needed);
  }
  sum_out(b, product, equation->result);
  return product.in_order(b, equation->result);
}

}  // namespace

Table product_lowerings() {
  return {{"lower-gemm", {"Gemm"}, lower_gemm},
          {"lower-matmul", {"MatMul"}, matmul_by_gemm},
          {"lower-einsum", {"Einsum"}, lower_einsum}};
}

}  // namespace regraft::passes::lowering
