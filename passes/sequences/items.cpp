#include "regraft/passes/sequences/items.h"

#include "regraft/core/ops/operands.h"

namespace regraft::passes {
namespace {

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

}  // namespace

bool edits_a_sequence(const Node* node) { return node && (node->is("SequenceInsert") || node->is("SequenceErase")); }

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

Value* join_items(Patch& patch, const Node& concat, Values items) {
  const int64_t axis = concat.attribute<int64_t>("axis");
  if (concat.attribute<int64_t>("new_axis") != 0) {
    for (Value*& item : items) item = patch.add("Unsqueeze", {item, patch.list({axis})});
  }
  return patch.add("Concat", items, {{"axis", axis}});
}

}  // namespace regraft::passes
