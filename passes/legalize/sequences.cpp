// Where sequences are lacking or forbidden: a read of one whose items are known goes to the tensors that it was made
// from.
#include "regraft/core/error.h"
#include "regraft/core/forbidding.h"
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

// The lengths of the items, if their number is fixed. Otherwise null.
Value* lengths_of(Patch& patch, const Node& split) {
  Value* given = split.operand(1);
  const Value* whole = split.operand(0);
  if ((given && !given->rank()) || !whole->rank()) return nullptr;
  if (given && given->rank() == 1) {
    if (known_count(given) <= 0) return nullptr;
    if (given->element_type() == ElementType::I64) return given;
    return patch.add("Cast", {given}, {{"to", static_cast<int64_t>(ElementType::I64)}});
  }
  const auto size = (*whole->shape())[normalize_axis(split.attribute<int64_t>("axis"), *whole->rank())].constant();
  const auto chunk = given ? known_int(given) : 1;
  if (size <= 0 || chunk <= 0 || *size / *chunk > kMaxContents) return nullptr;
  Ints lengths(*size / *chunk, *chunk);
  if (*size % *chunk != 0) lengths.push_back(*size % *chunk);
  return patch.list(lengths);
}

bool edits_a_sequence(const Node* node) { return node && (node->is("SequenceInsert") || node->is("SequenceErase")); }

std::optional<Values> first_items(Patch& patch, const Node* maker) {
  if (maker && (maker->is("SequenceConstruct") || maker->is("SequenceEmpty"))) return maker->operands();
  Value* lengths = maker && maker->is("SplitToSequence") ? lengths_of(patch, *maker) : nullptr;
  if (!lengths) return std::nullopt;
  const Attributes axis{{"axis", maker->attribute<int64_t>("axis")}};
  const Node& split = patch.add_node("Split", {maker->operand(0), lengths}, axis, *known_count(lengths));
  Values items(split.outputs().begin(), split.outputs().end());
  if (maker->operand(1) || maker->attribute<int64_t>("keepdims") != 0) return items;
  for (Value*& item : items) item = patch.add("Squeeze", {item, patch.list({axis.get<int64_t>("axis")})});
  return items;
}

// Nothing if their number is not fixed.
std::optional<Values> items_of(Patch& patch, const Value* sequence) {
  std::vector<const Node*> edits;
  for (; edits_a_sequence(sequence->producer()); sequence = sequence->producer()->operand(0)) {
    edits.push_back(sequence->producer());
  }
  std::optional<Values> items = first_items(patch, sequence->producer());
  for (; items && !edits.empty(); edits.pop_back()) {
    const bool inserts = edits.back()->is("SequenceInsert");
    const Value* given = edits.back()->operand(inserts ? 2 : 1);
    const int64_t count = std::ssize(*items);
    const auto position = given ? known_int(given) : count - !inserts;
    if (!position || *position < -count || *position > count - !inserts) return std::nullopt;
    const auto place = items->begin() + (*position < 0 ? *position + count : *position);
    inserts ? items->insert(place, edits.back()->operand(1)) : items->erase(place);
  }
  return items;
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
  if (!must_be_bypassed(node, patch.target())) return declined();
  if (Port* carry = appending_carry(node.operand(0)); carry && node.attribute<int64_t>("new_axis") == 0) {
    patch.replace(node.output(), joined_in_loop(patch, *carry, node.attribute<int64_t>("axis")));
    patch.erase(node);
    patch.remove(*carry);
    return applied();
  }
  Values items = items_of(patch, node.operand(0)).value_or(Values());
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
          .summary = "Read the items of a sequence from their tensors, where sequences are lacking or forbidden",
          .group = std::string(kLegalizeGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"lower-sequence-at", {"SequenceAt"}, lower_sequence_at},
                                        {"lower-sequence-length", {"SequenceLength"}, lower_sequence_length},
                                        {"lower-sequence-concat", {"ConcatFromSequence"}, lower_sequence_concat}};
          }};
}

}  // namespace regraft::passes
