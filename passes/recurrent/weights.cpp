#include "regraft/passes/recurrent/weights.h"

#include <algorithm>

#include "regraft/core/evaluate.h"
#include "regraft/passes/building.h"

namespace regraft::passes {
namespace {

Value* with_shape(Patch& patch, Value* value, const Ints& shape) {
  return value->type().fixed_shape() == shape ? value : computed(patch, "Reshape", {value, patch.list(shape)});
}

// Positions along axis 0, which becomes two: [1, positions].
Value* take(Patch& patch, Value* value, const Ints& at) {
  if (value->shape()->front() == std::ssize(at) && is_identity(at)) {
    return computed(patch, "Unsqueeze", {value, patch.list({0})});
  }
  return computed(patch, "Gather", {value, patch.constant(Tensor::of({1, std::ssize(at)}, at))});
}

Value* vectors(Patch& patch, Value* source, const Ints& at, const Weights::Span& span) {
  const Ints shape = *source->type().fixed_shape();
  const int64_t depth = shape.end()[span.is_last_axis ? -1 : -2];
  if (!span.is_last_axis) {
    const Ints perm = moving_axis(shape.size(), std::ssize(shape) - 1, std::ssize(shape) - 2);
    source = computed(patch, "Transpose", {source}, {{"perm", perm}});
  }
  source = with_shape(patch, source, {element_count(shape) / depth, depth});
  if (span.end - span.begin != depth) {
    source = computed(patch, "Slice", {source, patch.list({span.begin}), patch.list({span.end}), patch.list({1})});
  }
  return take(patch, source, at);
}

Value* build(const Packer& packer, const Term& term) {
  Patch& patch = packer.patch;
  Value* matrix = nullptr;
  Value* numbers = nullptr;
  const auto multiply = [&](Value* factor) { numbers = numbers ? computed(patch, "Mul", {numbers, factor}) : factor; };
  for (const Weights& factor : term.factors) {
    Value* source = outside(patch, factor.source, packer.loop);
    if (factor.span) {
      matrix = vectors(patch, source, factor.at, *factor.span);
    } else {
      multiply(take(patch, with_shape(patch, source, {element_count(*source->type().fixed_shape())}), factor.at));
    }
  }
  if (term.factors.empty() || std::ranges::any_of(term.scale, [](double scale) { return scale != 1; })) {
    multiply(patch.constant(Tensor::from_doubles(packer.type, {1, std::ssize(term.scale)}, term.scale)));
  }
  if (!matrix || !numbers) return matrix ? matrix : numbers;
  return computed(patch, "Mul", {matrix, computed(patch, "Unsqueeze", {numbers, patch.list({2})})});
}

bool has_same_sources(const Term& a, const Term& b) {
  return std::ranges::equal(a.factors, b.factors, [](const Weights& x, const Weights& y) {
    return x.source == y.source && x.span == y.span;
  });
}

// Takes a term like `model` out of each gate, if each has one, and joins them.
std::optional<Term> take_shared(std::vector<Block>& gates, const Term& model) {
  const auto is_like = [&](const Term& term) { return has_same_sources(term, model); };
  if (!std::ranges::all_of(gates, [&](const Block& gate) { return std::ranges::any_of(gate, is_like); })) {
    return std::nullopt;
  }
  Term shared{{}, model.factors};
  for (Weights& factor : shared.factors) factor.at.clear();
  for (Block& gate : gates) {
    const auto term = std::ranges::find_if(gate, is_like);
    shared.scale.append_range(term->scale);
    for (size_t k = 0; k < shared.factors.size(); ++k) shared.factors[k].at.append_range(term->factors[k].at);
    gate.erase(term);
  }
  return shared;
}

}  // namespace

Value* Packer::pack(std::vector<Block> gates) const {
  const auto plus = [&](Value* sum, Value* more) { return sum ? computed(patch, "Add", {sum, more}) : more; };
  Value* total = nullptr;
  for (const Term& model : Block(gates[0])) {
    if (const auto shared = take_shared(gates, model)) total = plus(total, build(*this, *shared));
  }
  if (total && std::ranges::all_of(gates, &Block::empty)) return total;

  Values sums(gates.size());
  Ints shape{1, width};
  for (size_t k = 0; k < gates.size(); ++k) {
    for (const Term& term : gates[k]) sums[k] = plus(sums[k], build(*this, term));
    if (sums[k]) shape = sums[k]->type().fixed_shape().value_or(shape);
  }
  for (Value*& sum : sums) sum = sum ? sum : patch.constant(TensorBuffer(type, shape).finish());
  return plus(total, joined(patch, sums, 1));
}

Value* computed(Patch& patch, Name op, const Values& operands, Attributes attributes) {
  const Node& node = patch.add_node(op, operands, std::move(attributes));
  if (!std::ranges::all_of(operands, &Value::constant)) return node.output();
  std::vector<Data> inputs;
  for (const Value* operand : operands) inputs.emplace_back(*operand->constant());
  Budget budget;
  return patch.constant(std::get<Tensor>(evaluate(node, inputs, budget)[0]));
}

Value* joined(Patch& patch, const Values& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : computed(patch, "Concat", parts, {{"axis", axis}});
}

}  // namespace regraft::passes
