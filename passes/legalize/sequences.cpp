// Where sequences are lacking or forbidden: a read of one whose items are known goes to the tensors that it was made
// from.
#include "regraft/core/error.h"
#include "regraft/core/forbidding.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/legalize/family.h"
#include "regraft/passes/lowering/builder.h"
#include "regraft/passes/sequences/items.h"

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

// Whether the node must go, or an op that its sequence is made by.
bool must_be_bypassed(const Node& reader, const Target& target) {
  if (must_go(reader, target)) return true;
  for (const Node* maker = reader.operand(0)->producer(); maker; maker = maker->operand(0)->producer()) {
    if (maker->bodies().empty() && is_forbidden(*maker, target)) return true;
    if (!edits_a_sequence(maker)) break;
  }
  return false;
}

Outcome lower_sequence_length(Node& node, Patch& patch) {
  if (!must_be_bypassed(node, patch.target())) return declined();
  const auto items = items_of(patch, node.operand(0));
  if (!items) return declined("the items are not known");
  patch.replace(node.output(), scalar(patch, std::ssize(*items)));
  return applied();
}

Outcome lower_sequence_at(Node& node, Patch& patch) {
  if (!must_be_bypassed(node, patch.target())) return declined();
  const auto index = known_int(node.operand(1));
  if (!index) return declined("the position is not a constant");
  const Values items = items_of(patch, node.operand(0)).value_or(Values());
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

// Before opset 13, loops carry only tensors.
bool cannot_stay(const Port& carry, const Target& target) {
  return target.cannot_express(carry.node()) || must_go(*carry.input()->producer(), target) ||
         must_go(*carry.result()->producer(), target);
}

// Items of any width pile up in one flat vector, beside the shape that it stands for. Joining no items fails, so
// nothing is owed for zero trips.
Value* joined_in_loop(Patch& patch, const Port& carry, const Node& concat) {
  const int64_t axis = concat.attribute<int64_t>("axis");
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
  return transpose(patch, lowering::Builder(concat, patch).reshape(pile.output(), sizes), inverse(order));
}

Outcome lower_sequence_concat(Node& node, Patch& patch) {
  Port* carry = appending_carry(node.operand(0));
  if (!must_be_bypassed(node, patch.target()) && !(carry && cannot_stay(*carry, patch.target()))) return declined();
  if (carry && node.attribute<int64_t>("new_axis") == 0) {
    patch.replace(node.output(), joined_in_loop(patch, *carry, node));
    patch.erase(node);
    patch.remove(*carry);
    return applied();
  }
  const Values items = items_of(patch, node.operand(0)).value_or(Values());
  if (items.empty()) return declined("the items are not known");
  patch.replace(node.output(), join_items(patch, node, items));
  return applied();
}

}  // namespace

Pass legalize_sequences() {
  return {.name = "legalize-sequences",
          .summary = "Read the items of a sequence from their tensors, where sequences are lacking or forbidden",
          .group = std::string(kLegalizeGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"lower-sequence-at", {"SequenceAt"}, lower_sequence_at},
                                        {"lower-sequence-length", {"SequenceLength"}, lower_sequence_length},
                                        {"lower-sequence-concat", {"ConcatFromSequence"}, lower_sequence_concat}};
          }};
}

}  // namespace regraft::passes
