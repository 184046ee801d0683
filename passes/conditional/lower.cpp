// Select, for targets that lack it: as Wheres, as a Gather from a stack, or as Ifs where the shapes differ.
#include "regraft/passes/conditional/lower.h"

#include <algorithm>

#include "regraft/core/conditional/choice.h"
#include "regraft/passes/conditional/family.h"
#include "regraft/passes/conditional/indices.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace conditional {
namespace {

using lowering::Builder;
using lowering::rank_of;

bool have_one_shape(const Values& values) {
  const auto& shape = values[0]->shape();
  return shape && std::ranges::all_of(values, [&](const Value* value) { return value->shape() == shape; });
}

Value* with_rank(Builder& b, Value* single, size_t rank) {
  if (without_reshapes(single)->rank() == rank) return without_reshapes(single);
  return single->rank() == rank ? single : b.reshape(single, b.list(Ints(rank, 1)));
}

void require_flat_form(const Value* first, const Value* second) {
  require(first->type().is_tensor(), "its results are not tensors");
  require(rank_of(first) == rank_of(second), "its branches differ in rank");
}

// Both are flattened and joined, and the part that is wanted gets its shape back.
Value* by_slice(Builder& b, Value* condition, Value* first, Value* second) {
  require_flat_form(first, second);
  const int64_t rank = rank_of(first);
  Value* middle = b.count(first, 0, rank);
  Value* both = b.concat({b.reshape(first, middle), b.reshape(second, b.count(second, 0, rank))});
  Value* begin = b.op("Where", {condition, b.list({0}), middle});
  Value* end = b.op("Where", {condition, middle, b.size(both, 0)});
  return b.reshape(b.slice(both, 0, begin, end), b.op("Where", {condition, b.shape(first), b.shape(second)}));
}

Value* by_fork(Builder& b, Value* condition, Value* if_true, Value* if_false) {
  if (have_one_shape({if_true, if_false})) {
    const bool fits = condition->rank() && condition->rank() <= if_true->rank() && known_count(condition) == 1;
    return b.op("Where", {fits ? condition : with_rank(b, condition, 0), if_true, if_false});
  }
  condition = with_rank(b, condition, 0);
  if (std::ranges::contains(b.patch().target().forbidden_ops, "If")) return by_slice(b, condition, if_true, if_false);
  Node& branch = b.patch().add_if(b.node().graph(), condition);
  return b.patch().add_port(branch, {Role::Branch}, nullptr, {if_true, if_false}).output();
}

// The chain that an index was raised from: its leaves are the positions of alternatives.
Value* by_chain(Builder& b, const Values& alternatives) {
  const auto is_link = [](Node& node) { return node.is("Where") && known_count(node.output()) == 1 && as_fork(node); };
  Node* root = b.in()->producer();
  if (!root || !is_link(*root)) return nullptr;
  const Chain chain = read_chain(*root, is_link);
  Values leaves;
  for (const Value* leaf : chain.leaves) {
    const int64_t position = known_int(leaf).value_or(-1);
    if (position < 0 || position >= std::ssize(alternatives)) return nullptr;
    leaves.push_back(alternatives[position]);
  }
  return rebuild_chain(chain, leaves, std::bind_front(by_fork, std::ref(b)));
}

// The shape of the stack, if one Concat and one Reshape make it.
std::optional<Ints> stacking_target(const Values& alternatives) {
  Shape joined = *alternatives[0]->shape();
  if (joined.empty()) return std::nullopt;
  Shape stacked = joined;
  stacked.insert(stacked.begin(), std::ssize(alternatives));
  joined[0] = joined[0] * std::ssize(alternatives);
  return constant_target(joined, stacked);
}

bool are_rows(const Values& alternatives) {
  return alternatives[0]->rank() > 0 && alternatives[0]->shape()->front() == 1;
}

Value* by_stack(Builder& b, Value* position, Values alternatives) {
  const auto joined = [&] { return b.op("Concat", alternatives, {{"axis", int64_t{0}}}); };
  if (are_rows(alternatives)) {
    // The Unsqueeze cancels the Squeeze that raising such a Gather left.
    if (position->rank() == 0) return b.unsqueeze(b.gather(joined(), 0, position), {0});
    return b.gather(joined(), 0, with_rank(b, position, 1));
  }
  position = with_rank(b, position, 0);
  if (const auto target = stacking_target(alternatives)) {
    return b.gather(b.op("Reshape", {joined(), b.list(*target)}), 0, position);
  }
  for (Value*& alternative : alternatives) alternative = b.unsqueeze(alternative, {0});
  return b.gather(joined(), 0, position);
}

// An index that needs no check takes a comparison and a Where for each alternative but one.
bool is_stack_shorter(const Value& index, const Values& alternatives) {
  const int64_t count = std::ssize(alternatives);
  const int64_t for_stack = are_rows(alternatives) ? 2 : stacking_target(alternatives) ? 3 : count + 2;
  const int64_t for_forks = 2 * (count - 1) + (wrapping_source(index, count) ? 1 : 0);
  return !is_within(index, count) || for_stack < for_forks;
}

lowering::Results lower_select(Builder& b) {
  require(is_choice(b.node()), "it needs an index and at least one alternative");
  Value* index = b.in();
  Values alternatives = b.node().operands();
  alternatives.erase(alternatives.begin());
  if (index->element_type() == ElementType::Bool && alternatives.size() > 1) {
    return by_fork(b, index, alternatives[1], alternatives[0]);
  }
  if (Value* chained = by_chain(b, alternatives)) return chained;
  IndexBuilder indices(b);
  if (have_one_shape(alternatives) && is_stack_shorter(*index, alternatives)) {
    return by_stack(b, indices.for_gather(index, std::ssize(alternatives)), alternatives);
  }
  return indices.bisect(index, false, alternatives, std::bind_front(by_fork, std::ref(b)));
}

}  // namespace

Value* flat_choice(Builder& b, Value* condition, Value* if_true, Value* if_false) {
  require_flat_form(if_true, if_false);
  Value* chosen = b.patch().add("Select", {condition, if_false, if_true});
  return b.patch().target().objection(*chosen->producer()) ? by_fork(b, condition, if_true, if_false) : chosen;
}

}  // namespace conditional

Pass lower_selects() {
  return {.name = "lower-selects",
          .summary = "Compute a Select by Where, by a Gather from a stack, or by If",
          .group = std::string(kLegalizeGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{lowering::to_rewrite({"lower-select", {"Select"}, conditional::lower_select})};
          }};
}

}  // namespace regraft::passes
