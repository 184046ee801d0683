// For a format without sequences: a read of one whose items are known goes to the tensors that it was made from.
#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/legalize/family.h"

namespace regraft::passes {
namespace {

Value* chunk_at(Patch& patch, const Node& split, int64_t index) {
  Value* whole = split.operand(0);
  const int64_t axis = split.attribute<int64_t>("axis");
  const auto chunk = split.operand(1) ? known_int(split.operand(1)) : 1;
  require(chunk > 0, "the items' size is not a constant");
  Value* start = patch.list({element_count(Ints{*chunk, std::abs(index)})});
  if (index < 0) {
    Value* padded = patch.add("Add", {size_of(patch, whole, axis), scalar(patch, *chunk - 1)});
    Value* spare = patch.add("Mod", {padded, scalar(patch, *chunk)});
    start = patch.add("Sub", {patch.add("Sub", {padded, spare}), start});
  }
  Value* item =
      patch.add("Slice", {whole, start, patch.add("Add", {start, scalar(patch, *chunk)}), patch.list({axis})});
  const bool keeps_axis = split.operand(1) || split.attribute<int64_t>("keepdims") != 0;
  return keeps_axis ? item : patch.add("Squeeze", {item, patch.list({axis})});
}

// The lengths of the items, if their number is fixed and they keep the axis. Otherwise null.
Value* lengths_of(Patch& patch, const Node& split) {
  Value* given = split.operand(1);
  const Value* whole = split.operand(0);
  if (!given || !given->rank() || !whole->rank()) return nullptr;
  if (given->rank() == 1) {
    if (known_count(given) <= 0) return nullptr;
    if (given->element_type() == ElementType::I64) return given;
    return patch.add("Cast", {given}, {{"to", static_cast<int64_t>(ElementType::I64)}});
  }
  const auto size = (*whole->shape())[normalize_axis(split.attribute<int64_t>("axis"), *whole->rank())].constant();
  const auto chunk = known_int(given);
  if (size <= 0 || chunk <= 0 || *size / *chunk > kMaxContents) return nullptr;
  Ints lengths(*size / *chunk, *chunk);
  if (*size % *chunk != 0) lengths.push_back(*size % *chunk);
  return patch.list(lengths);
}

// Nothing if their number is not fixed.
Values items_of(Patch& patch, const Value* sequence) {
  const Node* maker = sequence->producer();
  if (maker && maker->is("SequenceConstruct")) return maker->operands();
  Value* lengths = maker && maker->is("SplitToSequence") ? lengths_of(patch, *maker) : nullptr;
  if (!lengths) return {};
  const Node& split = patch.add_node("Split", {maker->operand(0), lengths},
                                     {{"axis", maker->attribute<int64_t>("axis")}}, *known_count(lengths));
  return {split.outputs().begin(), split.outputs().end()};
}

Outcome lower_sequence_at(Node& node, Patch& patch) {
  if (!patch.target().cannot_express(node)) return declined();
  const auto index = known_int(node.operand(1));
  if (!index) return declined("the position is not a constant");
  const Values items = items_of(patch, node.operand(0));
  const Node* split = node.operand(0)->produced_by("SplitToSequence");
  if (items.empty() && (!split || (split->operand(1) && split->operand(1)->rank() != 0))) {
    return declined("the items are not known");
  }
  patch.replace(node.output(),
                items.empty() ? chunk_at(patch, *split, *index) : items[normalize_axis(*index, items.size())]);
  return applied();
}

// The carry of a sequence that starts empty, gains one item on each trip, and is read only after the loop.
Port* appending_carry(const Value* sequence) {
  Port* carry = sequence->port();
  if (!carry || carry->role() != Role::Carry || carry->output() != sequence || !sequence->has_one_use()) return nullptr;
  const Node* insert = carry->result()->produced_by("SequenceInsert");
  const bool appends = insert && insert->operand(0) == carry->parameter() && !insert->operand(2);
  const bool is_private = carry->parameter()->has_one_use() && carry->result()->has_one_use();
  return appends && is_private && carry->input()->produced_by("SequenceEmpty") ? carry : nullptr;
}

// Items of any width pile up in one flat vector, beside the shape that it stands for. Joining no items fails, so
// nothing is owed for zero trips.
Value* joined_in_loop(Patch& patch, const Port& carry, int64_t axis) {
  Node& loop = carry.node();
  Value* item = carry.result()->producer()->operand(1);
  require(item->rank() > 0, "the rank of an item is unknown");
  const size_t rank = *item->rank();
  const Ints order = moving_axis(rank, normalize_axis(axis, rank), 0);
  item = transpose(patch, item, order);
  const Port& pile =
      patch.add_port(loop, {Role::Carry}, patch.constant(TensorBuffer(item->element_type(), {0}).finish()));
  Value* flat = patch.add("Reshape", {item, patch.list({-1})});
  patch.set(*pile.result_uses()[0], patch.add("Concat", {pile.parameter(), flat}, {{"axis", int64_t{0}}}));
  Ints first_only(rank);
  const Port& shape = patch.add_port(loop, {Role::Carry}, patch.list(first_only));
  first_only[0] = 1;
  Value* so_far = patch.add("Mul", {shape.parameter(), patch.list(first_only)});
  patch.set(*shape.result_uses()[0], patch.add("Add", {so_far, patch.add("Shape", {item})}));
  Value* sizes = patch.add("Reshape", {shape.output(), patch.list({static_cast<int64_t>(rank)})});
  return transpose(patch, patch.add("Reshape", {pile.output(), sizes}, {{"allowzero", int64_t{1}}}), inverse(order));
}

Outcome lower_sequence_concat(Node& node, Patch& patch) {
  if (!patch.target().cannot_express(node)) return declined();
  if (Port* carry = appending_carry(node.operand(0)); carry && node.attribute<int64_t>("new_axis") == 0) {
    patch.replace(node.output(), joined_in_loop(patch, *carry, node.attribute<int64_t>("axis")));
    patch.erase(node);
    patch.remove(*carry);
    return applied();
  }
  Values items = items_of(patch, node.operand(0));
  if (items.empty()) return declined("the items are not known");
  const int64_t axis = node.attribute<int64_t>("axis");
  if (node.attribute<int64_t>("new_axis") != 0) {
    for (Value*& item : items) item = patch.add("Unsqueeze", {item, patch.list({axis})});
  }
  patch.replace(node.output(), patch.add("Concat", items, {{"axis", axis}}));
  return applied();
}

}  // namespace

Pass legalize_sequences() {
  return {.name = "legalize-sequences",
          .summary = "Read the items of a sequence from their tensors, where the output format has no sequences",
          .group = std::string(kLegalizeGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"lower-sequence-at", {"SequenceAt"}, lower_sequence_at},
                                        {"lower-sequence-concat", {"ConcatFromSequence"}, lower_sequence_concat}};
          }};
}

}  // namespace regraft::passes
