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

// Nothing unless the sequence is made from its items one by one.
std::optional<Values> listed_items(Value* sequence) {
  const Node* maker = source_of(sequence)->producer();
  if (!maker || !is_one_of(*maker, {"SequenceConstruct", "SequenceEmpty"})) return std::nullopt;
  return maker->operands();
}

Outcome edit_known_sequence(Node& node, Patch& patch) {
  if (node.operand(0) != source_of(node.operand(0)) || !listed_items(node.operand(0))) return declined();
  const auto items = items_of(patch, node.output());
  if (!items) return declined("the position is not a constant within the sequence");
  if (items->empty()) return declined("no item would be left");
  return replace_with(node, patch.add("SequenceConstruct", *items), patch);
}

Outcome read_known_sequence(Node& node, Patch& patch) {
  const auto items = listed_items(node.operand(0));
  if (!items) return declined();
  if (node.is("SequenceLength")) return replace_with(node, scalar(patch, std::ssize(*items)), patch);
  if (items->empty()) return declined();
  if (node.is("SequenceAt")) {
    const auto position = known_int(node.operand(1));
    if (!position) return declined("the position is not a constant");
    return replace_with(node, (*items)[normalize_axis(*position, items->size())], patch);
  }
  if (node.attribute<int64_t>("new_axis") == 0 || items->size() == 1) {
    return replace_with(node, join_items(patch, node, *items), patch);
  }
  Value* result = stack_by_reshaping(patch, *items, node.attribute<int64_t>("axis"));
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
