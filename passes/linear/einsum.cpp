#include "regraft/passes/linear/einsum.h"

#include <algorithm>
#include <set>

#include "regraft/core/ops/math/einsum.h"
#include "regraft/passes/building.h"

namespace regraft::passes::linear {
namespace {

using ops::Labels;

struct Term {
  Value* value;
  Labels labels;

  bool has(int64_t label) const { return std::ranges::contains(labels, label); }
  int64_t axis_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  const Dim& size_of(int64_t label) const { return (*value->shape())[axis_of(label)]; }

  // Whether its axes can be put in this order for no extra node.
  bool can_take(const Labels& order) const {
    if (order == labels) return true;
    const bool absorbs = value->has_one_use() && (value->produced_by("Constant") || value->produced_by("Transpose"));
    return absorbs && std::ranges::is_permutation(order, labels);
  }

  Value* in_order(const Labels& order, Patch& patch) const {
    Ints perm;
    for (const int64_t label : order) perm.push_back(axis_of(label));
    return transpose(patch, value, perm);
  }
};

// The last `count` labels, as broadcasting pairs them, or all if there are fewer.
Labels last_of(std::span<const int64_t> labels, size_t count) {
  return {std::from_range, labels.last(std::min(count, labels.size()))};
}

Value* rearranged(const Term& term, const Labels& result, Patch& patch) {
  if (result.size() == term.labels.size()) return term.in_order(result, patch);
  Labels kept;
  Ints summed;
  for (const int64_t label : term.labels) {
    std::ranges::contains(result, label) ? kept.push_back(label) : summed.push_back(term.axis_of(label));
  }
  return kept == result ? patch.add("ReduceSum", {term.value, patch.list(summed)}, {{"keepdims", int64_t{0}}})
                        : nullptr;
}

Value* elementwise(const Term& a, const Term& b, const Labels& result, Patch& patch) {
  const Labels left = last_of(result, a.labels.size());
  const Labels right = last_of(result, b.labels.size());
  if (!a.can_take(left) || !b.can_take(right)) return nullptr;
  return patch.add("Mul", {a.in_order(left, patch), b.in_order(right, patch)});
}

// With `a` on the left. The result's labels must be the batch, then a's rows, then b's columns; a vector has neither.
Value* product(const Term& a, const Term& b, int64_t inner, const Labels& result, Patch& patch) {
  Labels batch = result;
  const auto take_own = [&](const Term& term, const Term& other) -> std::optional<Labels> {
    if (term.labels.size() == 1) return Labels();
    if (batch.empty() || other.has(batch.back())) return std::nullopt;
    Labels own{batch.back()};
    batch.pop_back();
    return own;
  };
  const auto columns = take_own(b, a);
  const auto rows = take_own(a, b);
  if (!rows || !columns) return nullptr;
  Labels left = last_of(batch, a.labels.size() - rows->size() - 1);
  left.append_range(*rows);
  left.push_back(inner);
  Labels right = last_of(batch, b.labels.size() - columns->size() - 1);
  right.push_back(inner);
  right.append_range(*columns);
  if (a.can_take(left) && b.can_take(right)) {
    return patch.add("MatMul", {a.in_order(left, patch), b.in_order(right, patch)});
  }
  if (a.labels.size() != 2 || b.labels.size() != 2) return nullptr;
  return patch.add("Gemm", {a.value, b.value},
                   {{"transA", int64_t{a.labels != left}}, {"transB", int64_t{b.labels != right}}});
}

}  // namespace

Outcome einsum_to_plain_op(Node& node, Patch& patch) {
  const auto equation = node.operand_count() <= 2 ? ops::known_equation(node) : std::nullopt;
  if (!equation) return declined();
  std::vector<Term> terms;
  for (const Labels& labels : equation->operands) {
    if (std::set(labels.begin(), labels.end()).size() != labels.size()) return declined("it takes a diagonal");
    terms.push_back({node.operand(terms.size()), labels});
  }
  const Labels& result = equation->result;
  const Labels summed = last_of(equation->all_labels(), equation->sizes.size() - result.size());
  const Term& a = terms.front();
  const Term& b = terms.back();
  Value* plain = nullptr;
  if (terms.size() == 1) {
    plain = rearranged(a, result, patch);
  } else if (summed.empty()) {
    plain = elementwise(a, b, result, patch);
  } else if (const int64_t inner = summed[0]; summed.size() == 1 && a.has(inner) && b.has(inner)) {
    const auto may_stretch = [&](const Term& term) { return !provably_different(term.size_of(inner), 1); };
    if (a.size_of(inner) != b.size_of(inner) && (may_stretch(a) || may_stretch(b))) {
      return declined("it may broadcast along the axis that it sums over");
    }
    plain = product(a, b, inner, result, patch);
    if (!plain) plain = product(b, a, inner, result, patch);
  }
  if (!plain) return declined("it would take more than one node");
  patch.replace(node.output(), plain);
  return applied();
}

}  // namespace regraft::passes::linear
