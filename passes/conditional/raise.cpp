// What exporters write for a choice becomes a Select, and a Select whose result is known goes.
#include <algorithm>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/op.h"
#include "regraft/passes/conditional/family.h"
#include "regraft/passes/conditional/indices.h"
#include "regraft/passes/conditional/picks.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/sizes.h"

namespace regraft::passes {
namespace conditional {
namespace {

bool is_whole_where(Node& node) { return node.is("Where") && is_whole_fork(node); }

// Tables, indices and sizes are no branches, and inference reads them better as they are.
bool is_bookkeeping(const Node& node, const Values& alternatives) {
  if (node.output()->facts.contents && known_count(node.output()) == 1) return true;
  return std::ranges::all_of(alternatives, [](const Value* one) { return one->constant() || holds_sizes(*one); });
}

// An integer, and the number that a condition says it equals.
std::optional<std::pair<Value*, int64_t>> read_equality(Value* condition) {
  const Node* test = without_reshapes(condition)->produced_by("Equal");
  for (size_t k = 0; test && k < 2; ++k) {
    if (const auto number = known_int(test->operand(k))) return {{without_reshapes(test->operand(1 - k)), *number}};
  }
  return std::nullopt;
}

// The index that every link tests, and the leaf for each of its values. Nothing unless those are few and start at 0:
// the last leaf of a chain takes whatever is left, where a Select would fail.
Values operands_by_tested_index(const Chain& chain) {
  constexpr int64_t kMaxValues = 256;
  Value* index = nullptr;
  Ints numbers;
  for (const Chain::Link& link : chain.links) {
    const auto equality = read_equality(link.condition);
    if (!equality || (index && index != equality->first)) return {};
    index = equality->first;
    numbers.push_back(equality->second);
  }
  if (!is_within(*index, std::min(std::ssize(chain.leaves), kMaxValues))) return {};
  Values operands{index};
  for (int64_t value = 0, last = index_range(*index).max; value <= last; ++value) {
    Chain::Side side;
    while (!side.is_leaf) side = chain.links[side.position].sides[numbers[side.position] == value ? 0 : 1];
    operands.push_back(chain.leaves[side.position]);
  }
  return operands;
}

Outcome raise_chain(Node& root, Patch& patch) {
  const Node* reader = only_reader(*root.output());
  if (!as_fork(root) || (reader && reader->is("Where") && continues_chain(root))) return declined();
  if (!is_whole_fork(root)) return declined("an alternative may be broadcast");
  const Chain chain = read_chain(root, is_whole_where);
  if (is_bookkeeping(root, chain.leaves)) return declined("it chooses among constants, sizes or indices");
  Values operands = chain.links.size() == 1 ? Values{root.operand(0), root.operand(2), root.operand(1)}
                                            : operands_by_tested_index(chain);
  if (operands.empty()) {
    lowering::Builder builder(root, patch);
    operands = {IndexBuilder(builder).leaf_position(chain)};
    operands.append_range(chain.leaves);
  }
  return replace_with(root, patch.add("Select", operands), patch);
}

Outcome raise_select(Node& node, Patch& patch) {
  if (node.is("Where")) return raise_chain(node, patch);
  const auto pick = node.is("Select") ? std::nullopt : as_pick(node);
  if (!pick) return declined();
  if (is_bookkeeping(node, pick->items)) return declined("it chooses among constants, sizes or indices");
  lowering::Builder builder(node, patch);
  Values operands{IndexBuilder(builder).from_front(pick->index, std::ssize(pick->items))};
  operands.append_range(alternatives_of(patch, *pick));
  replace_pick(patch, *pick, patch.add("Select", operands));
  return applied();
}

Outcome take_known_alternative(Node& node, Patch& patch) {
  if (!is_choice(node)) return declined();
  if (can_fail(node)) return declined("the index may be out of range");
  const auto [first, last] = index_range(*node.operand(0));
  Value* taken = node.operand(operand_at(node, first));
  for (int64_t index = first; index <= last; ++index) {
    if (node.operand(operand_at(node, index)) != taken) return declined("the index decides");
  }
  return replace_with(node, taken, patch);
}

}  // namespace
}  // namespace conditional

Pass known_selects() {
  return {.name = "known-selects",
          .summary = "Replace a Select that can give only one value with that value",
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"take-known-alternative", {"Select"}, conditional::take_known_alternative}};
          }};
}

Pass raise_selects() {
  return {.name = std::string(kRaiseSelects),
          .summary = "Turn Wheres on one element, and reads of one stacked alternative, into Select",
          .group = "selects",
          .rewrites = [](const PassOptions&) {
            std::vector<Name> roots = conditional::picking_ops();
            roots.emplace_back("Where");
            return std::vector<Rewrite>{{std::string(kRaiseSelects), roots, conditional::raise_select}};
          }};
}

}  // namespace regraft::passes
