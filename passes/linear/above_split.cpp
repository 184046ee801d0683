#include "regraft/passes/linear/above_split.h"

#include <algorithm>

#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"
#include "regraft/passes/linear/affine.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes::linear {
namespace {

// The same Split of another value, along the given axis.
Node& split_like(const Node& split, Value* value, int64_t axis, Patch& patch) {
  Attributes attributes = split.attributes();
  attributes.set("axis", axis);
  return patch.add_node("Split", {value, split.operand(1)}, attributes, split.outputs().size());
}

// The size of each Reshape's result along the axis, if the parts lie side by side along it and differ in no other.
std::optional<Ints> sizes_side_by_side(const std::vector<Node*>& reshapes, size_t split_axis, size_t axis) {
  const Shape& first = *reshapes[0]->output()->shape();
  Ints sizes;
  for (const Node* reshape : reshapes) {
    const auto& part = reshape->operand(0)->shape();
    auto shape = reshape->output()->shape();
    if (!part || !shape || shape->size() != first.size()) return std::nullopt;
    const auto row = product(std::span(*shape).subspan(axis)).constant();
    if (row <= 0 || product(std::span(*part).subspan(split_axis)).constant() != row) return std::nullopt;
    sizes.push_back((*shape)[axis].constant().value_or(0));
    (*shape)[axis] = first[axis];
    if (shape != first) return std::nullopt;
  }
  return sizes;
}

}  // namespace

std::vector<Node*> like_readers(std::span<Value* const> values) {
  std::vector<Node*> readers;
  for (const Value* value : values) {
    Node* reader = only_reader(*value);
    if (!reader || reader->operand(0) != value || (!readers.empty() && reader->op() != readers[0]->op())) return {};
    readers.push_back(reader);
  }
  return readers.size() > 1 ? readers : std::vector<Node*>();
}

bool are_one_activation(const std::vector<Node*>& readers) {
  return !readers.empty() &&
         is_one_of(*readers[0], {"Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Gelu"}) &&
         std::ranges::all_of(readers, [first = readers[0]](const Node* reader) {
           return reader->attributes() == first->attributes() && reader->operand(1) == first->operand(1) &&
                  reader->operand(2) == first->operand(2);
         });
}

Outcome activate_before_split(Node& split, Patch& patch) {
  const std::vector<Node*> readers = like_readers(split.outputs());
  if (!are_one_activation(readers)) return declined();
  Values operands = readers[0]->operands();
  operands[0] = split.operand(0);
  Value* whole = patch.add(readers[0]->op(), operands, readers[0]->attributes());
  const Node& parts = split_like(split, whole, split.attribute<int64_t>("axis"), patch);
  for (size_t k = 0; k < readers.size(); ++k) patch.replace(readers[k]->output(), parts.output(k));
  return applied();
}

Outcome reshape_before_split(Node& split, Patch& patch) {
  const std::vector<Node*> readers = like_readers(split.outputs());
  if (readers.empty() || !readers[0]->is("Reshape") || !readers[0]->output()->shape() || !split.operand(0)->rank()) {
    return declined();
  }
  const int64_t split_axis = normalize_axis(split.attribute<int64_t>("axis"), *split.operand(0)->rank());
  Shape shape = *readers[0]->output()->shape();
  for (int64_t axis = std::ssize(shape); axis-- > 0;) {
    const auto sizes = sizes_side_by_side(readers, split_axis, axis);
    if (!sizes) continue;
    shape[axis] = std::ranges::fold_left(*sizes, int64_t{0}, std::plus());
    Value* whole = reshape_statically(patch, split.operand(0), shape);
    if (!whole) return declined("no constant target gives the joint shape for every size");
    const Node& parts = patch.add_node("Split", {whole, patch.list(*sizes)}, {{"axis", axis}}, readers.size());
    for (size_t k = 0; k < readers.size(); ++k) patch.replace(readers[k]->output(), parts.output(k));
    return applied();
  }
  return declined("the reshaped parts do not lie side by side");
}

// The parts that want another order get what is missing afterwards. For attention's keys that is a swap of the last two
// axes, which runtimes leave to the product.
Outcome transpose_before_split(Node& split, Patch& patch) {
  const std::vector<Node*> readers = like_readers(split.outputs());
  if (readers.empty() || !readers[0]->is("Transpose")) return declined();
  std::vector<Ints> perms;
  for (const Node* reader : readers) {
    perms.push_back(permutation_of(*reader).value_or(Ints()));
    if (perms.back().empty() || perms.back().size() != perms[0].size()) return declined();
  }
  // A Transpose that keeps the last axis copies whole rows.
  const Ints common = std::ranges::max(
      perms, {}, [&](const Ints& perm) { return std::pair(std::ranges::count(perms, perm), perm.back()); });
  const auto ends_in_a_swap = [&](const Ints& perm) {
    return perm == common ||
           std::ranges::equal(std::span(perm).first(perm.size() - 2), std::span(common).first(perm.size() - 2));
  };
  if (std::ranges::count(perms, common) < 2 || !std::ranges::all_of(perms, ends_in_a_swap)) {
    return declined("the parts are transposed in different ways");
  }
  const int64_t axis = inverse(common)[normalize_axis(split.attribute<int64_t>("axis"), common.size())];
  const Node& parts = split_like(split, transpose(patch, split.operand(0), common), axis, patch);
  for (size_t k = 0; k < readers.size(); ++k) {
    patch.replace(readers[k]->output(), transpose(patch, parts.output(k), compose(inverse(common), perms[k])));
  }
  return applied();
}

}  // namespace regraft::passes::linear
