// A sequence whose items are known is just those tensors, and an optional that is known to be full is its content.
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/sequences/family.h"
#include "regraft/passes/sequences/items.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

// Null unless the sequence is made from its items one by one, which are then that node's operands.
const Node* lister_of(Value* sequence) {
  const Node* maker = source_of(sequence)->producer();
  return maker && is_one_of(*maker, {"SequenceConstruct", "SequenceEmpty"}) ? maker : nullptr;
}

// Whether the edit's result goes only to another edit at a known position.
bool is_edited_further(const Node& edit) {
  const Node* next = only_reader(*edit.output());
  if (!edits_a_sequence(next)) return false;
  const Value* position = next->operand(next->is("SequenceInsert") ? 2 : 1);
  return !position || known_int(position);
}

// In a long row of edits, the last makes them all at once: one by one, each would copy the items so far.
Outcome edit_known_sequence(Node& node, Patch& patch) {
  constexpr size_t kMostCopied = 64;
  const bool is_last = !is_edited_further(node);
  Value* start = node.operand(0);
  while (is_last && edits_a_sequence(start->producer()) && is_edited_further(*start->producer()))
    start = start->producer()->operand(0);
  const Node* lister = start == source_of(start) ? lister_of(start) : nullptr;
  if (!lister || (!is_last && lister->operand_count() > kMostCopied)) return declined();
  const auto items = items_of(patch, node.output());
  if (!items) return declined("the position is not a constant within the sequence");
  if (items->empty()) return declined("no item would be left");
  return replace_with(node, patch.add("SequenceConstruct", *items), patch);
}

Outcome read_known_sequence(Node& node, Patch& patch) {
  const Node* lister = lister_of(node.operand(0));
  if (!lister) return declined();
  const size_t count = lister->operand_count();
  if (node.is("SequenceLength")) return replace_with(node, scalar(patch, static_cast<int64_t>(count)), patch);
  if (count == 0) return declined();
  if (node.is("SequenceAt")) {
    const auto position = known_int(node.operand(1));
    if (!position) return declined("the position is not a constant");
    return replace_with(node, lister->operand(normalize_axis(*position, count)), patch);
  }
  if (node.attribute<int64_t>("new_axis") == 0 || count == 1) {
    return replace_with(node, join_items(patch, node, lister->operands()), patch);
  }
  Value* result = stack_by_reshaping(patch, lister->operands(), node.attribute<int64_t>("axis"));
  return result ? replace_with(node, result, patch) : declined("each item would need an Unsqueeze");
}

bool reads_known_items(const Use& use) {
  const Node* user = use.user();
  return user && (is_one_of(*user, {"SequenceLength", "ConcatFromSequence"}) ||
                  (user->is("SequenceAt") && known_int(user->operand(1))));
}

Outcome split_for_sequence(Node& node, Patch& patch) {
  if (!std::ranges::all_of(node.output()->uses(), reads_known_items)) return declined("it is needed as a sequence");
  if (node.attribute<int64_t>("keepdims") == 0 && (!node.operand(1) || node.operand(1)->rank() != 1)) {
    return declined("each item would need a Squeeze");
  }
  const auto items = items_of(patch, node.output());
  if (!items) return declined("the number of items is not fixed");
  return replace_with(node, patch.add("SequenceConstruct", *items), patch);
}

Outcome unwrap_optional(Node& node, Patch& patch) {
  Value* content = source_of(node.operand(0));
  if (const Node* wrapper = content->produced_by("Optional")) content = wrapper->operand(0);
  const bool is_plain = content && (content->type().is_tensor() || content->type().kind == Type::Kind::Sequence);
  return is_plain ? replace_with(node, content, patch) : declined("it may be empty");
}

}  // namespace

Pass known_sequences() {
  return {.name = "known-sequences",
          .summary = "Use the tensors that a sequence or an optional was made from",
          .after = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{
                {"edit-known-sequence", {"SequenceInsert", "SequenceErase"}, edit_known_sequence},
                {"read-known-sequence", {"SequenceAt", "SequenceLength", "ConcatFromSequence"}, read_known_sequence},
                {"split-for-sequence", {"SplitToSequence"}, split_for_sequence},
                {"unwrap-optional", {"OptionalGetElement"}, unwrap_optional}};
          }};
}

}  // namespace regraft::passes
