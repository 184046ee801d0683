// A sequence that gains one item on each trip is a stack, and one that is split from a tensor is that tensor.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/loops/family.h"
#include "regraft/passes/loops/stacking.h"

namespace regraft::passes {
namespace {

// A carried sequence, with the items that it starts with and the one that each trip adds.
struct List {
  Port& carry;
  Values initial;
  Node& insert;
  bool prepends = false;

  Node& loop() const { return carry.node(); }
  Value* item() const { return insert.operand(1); }
  bool reads_newest(const Node& node) const {
    return node.is("SequenceAt") && known_int(node.operand(1)) == (prepends ? 0 : -1);
  }
};

std::vector<Node*> users_of(const Value& value) {
  std::vector<Node*> users;
  for (const Use& use : value.uses()) users.push_back(use.user());
  return users;
}

std::optional<List> list_of(Port& carry) {
  const Node* start = source_of(carry.input())->producer();
  Node* insert = carry.result()->produced_by("SequenceInsert");
  if (!start || !insert || insert->operand(0) != carry.parameter()) return std::nullopt;
  if (!start->is("SequenceEmpty") && !start->is("SequenceConstruct")) return std::nullopt;
  List list{carry, start->operands(), *insert};
  const Value* position = insert->operand(2);
  if (!position) return list;
  list.prepends = known_int(position) == 0;
  const auto index = affine_in(carry.node(), position);
  const Node* length = position->produced_by("SequenceLength");
  const bool appends = (index && index->step == 1 && index->start == std::ssize(list.initial)) ||
                       (length && length->operand(0) == carry.parameter());
  return list.prepends || appends ? std::optional(list) : std::nullopt;
}

// A carry that holds the newest item, which after zero trips is one of the initial ones.
const Port& carry_newest(Patch& patch, const List& list) {
  require(!list.initial.empty(), "the body reads a sequence that starts empty");
  return patch.add_port(list.loop(), {Role::Carry}, list.prepends ? list.initial.front() : list.initial.back(),
                        {list.item()});
}

void replace_inner_reads(Patch& patch, const List& list) {
  for (const Value* sequence : {list.carry.parameter(), list.carry.result()}) {
    const bool is_updated = sequence == list.carry.result();
    for (Node* user : users_of(*sequence)) {
      if (user == &list.insert || (!user && is_updated)) continue;
      require(user && (user->is("SequenceLength") || list.reads_newest(*user)), "the body reads earlier items");
      patch.replace(user->output(), user->is("SequenceLength") ? shifted(patch, iteration_of(patch, list.loop()),
                                                                         std::ssize(list.initial) + is_updated)
                                    : is_updated               ? list.item()
                                                               : carry_newest(patch, list).parameter());
    }
  }
}

Value* joined(Patch& patch, const List& list, int64_t axis, bool is_new_axis) {
  Value* steps = (is_new_axis ? stack_steps : concat_steps)(patch, list.loop(), list.item(), axis, list.prepends);
  // Joining an empty sequence fails, so nothing is owed for zero trips.
  if (list.initial.empty()) return steps;
  Values parts = list.initial;
  for (Value*& part : parts) part = is_new_axis ? patch.add("Unsqueeze", {part, patch.list({axis})}) : part;
  Value* start = parts.size() == 1 ? parts[0] : patch.add("Concat", parts, {{"axis", axis}});
  return extend(patch, list.loop(), start, steps, *list.item(), axis, list.prepends);
}

Value* read_after_loop(Patch& patch, const List& list, const Node& user) {
  Node& loop = list.loop();
  if (user.is("ConcatFromSequence")) {
    if (list.initial.empty() && user.is_used()) mark_needs_a_trip(loop);
    return joined(patch, list, user.attribute<int64_t>("axis"), user.attribute<int64_t>("new_axis") != 0);
  }
  if (user.is("SequenceLength")) {
    require(always_continues(loop), "the condition decides the sequence's length");
    return shifted(patch, trips_of(patch, loop), std::ssize(list.initial));
  }
  if (list.reads_newest(user)) {
    return list.initial.empty() ? last_value(patch, loop, list.item()) : carry_newest(patch, list).output();
  }
  require(user.is("SequenceAt") && has_steady_shape(*list.item(), loop) && list.initial.empty(),
          "the sequence is needed as such");
  return pick(patch, joined(patch, list, 0, true), 0, as_scalar(patch, user.operand(1)));
}

//   Loop { carry SequenceEmpty() -> s; next s = SequenceInsert(s, h) -> hs }; ConcatFromSequence(hs, new_axis=1)
//     =>   Loop { stack h -> ys }
Outcome recover_list(Node& loop, Patch& patch) {
  return rewrite_a_carry(loop, patch, [&](Port& carry) {
    const auto list = list_of(carry);
    if (!list) return false;
    replace_inner_reads(patch, *list);
    for (Node* user : users_of(*carry.output())) {
      require(user, "the sequence is needed as such");
      patch.replace(user->output(), read_after_loop(patch, *list, *user));
    }
    return true;
  });
}

// Reads of a sequence whose items are the single steps of a tensor go to the tensor.
Outcome read_through_split(Node& node, Patch& patch) {
  const Node* split = source_of(node.operand(0))->produced_by("SplitToSequence");
  if (!split || !split->operand(0)->rank()) return declined();
  const bool keeps_axis = split->attribute<int64_t>("keepdims") != 0;
  const Value* size = split->operand(1);
  // PyTorch writes unbind as a size of 1 beside keepdims=0, which ONNX Runtime obeys although the spec ignores it.
  if (size && (size->rank() != 0 || known_int(size) != 1)) return declined("the items are not single steps");
  Value* whole = split->operand(0);
  const size_t rank = *whole->rank();
  const int64_t axis = normalize_axis(split->attribute<int64_t>("axis"), rank);
  Value* result = nullptr;
  if (node.is("SequenceLength")) {
    result = size_of(patch, whole, axis);
  } else if (node.is("SequenceAt")) {
    Value* index = (keeps_axis ? as_vector : as_scalar)(patch, node.operand(1));
    result = patch.add_node(node.graph(), "Gather", {whole, index}, {{"axis", axis}}).output();
  } else {
    if (keeps_axis == (node.attribute<int64_t>("new_axis") != 0)) return declined("the rank changes");
    const int64_t to = normalize_axis(node.attribute<int64_t>("axis"), rank);
    if (keeps_axis && to != axis) return declined("the items are joined along another axis");
    result = transpose(patch, whole, moving_axis(rank, axis, to));
  }
  patch.replace(node.output(), result);
  return applied();
}

}  // namespace

Pass loop_lists() {
  return {.name = "loop-lists",
          .summary = "Turn the sequences that a loop fills or reads into tensors",
          .after = {"loop-counts"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{
                {"recover-list", {"Loop"}, recover_list},
                {"read-through-split", {"SequenceAt", "SequenceLength", "ConcatFromSequence"}, read_through_split}};
          }};
}

}  // namespace regraft::passes
