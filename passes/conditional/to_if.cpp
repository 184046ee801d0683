// Costly branches move into the bodies of an If, so that only one runs:
//
//   Where(c, f(x), g(x))   =>   If(c) { f(x) } else { g(x) }
//
// A choice among more than two is first split into choices between two, each of which is then judged by itself. What
// several branches need stays outside the If that parts them.
#include <algorithm>
#include <bit>
#include <unordered_set>

#include "regraft/core/error.h"
#include "regraft/passes/conditional/family.h"
#include "regraft/passes/conditional/indices.h"
#include "regraft/passes/conditional/picks.h"
#include "regraft/passes/conditional/work.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/sizes.h"

namespace regraft::passes {
namespace conditional {
namespace {

constexpr const char* kTooCheap = "the branches cost less than an If";

bool may_branch(const Node& node, const Patch& patch) {
  return !std::ranges::contains(patch.target().forbidden_ops, "If") && has_room_for_if(node.graph());
}

// `first`, and the choices after it that `read_alike` accepts and that do not depend on each other. They are looked
// for nearby; Ifs on one condition that lie further apart are merged later.
template <class Choice, class Read>
std::vector<Choice> with_siblings(Choice first, const Read& read_alike) {
  constexpr int kWindow = 512;
  std::unordered_set<const Node*> downstream{first.node};
  const auto is_downstream = [&](const Use* use) {
    return use->value() && downstream.contains(use->value()->producer());
  };
  Node* node = first.node->next();
  std::vector<Choice> group{std::move(first)};
  for (int left = kWindow; node && left > 0; node = node->next(), --left) {
    if (std::ranges::any_of(node->inputs(), is_downstream)) {
      downstream.insert(node);
    } else if (std::optional<Choice> sibling = read_alike(*node)) {
      downstream.insert(node);
      group.push_back(std::move(*sibling));
      left = kWindow;
    }
  }
  return group;
}

// Whether the value, or one that it is a reshaping of, has several readers.
bool is_shared(const Value* value) {
  while (value->has_one_use()) {
    const Node* source = value->producer();
    if (!source || without_reshapes(source->output()) == source->output()) return false;
    value = source->operand(0);
  }
  return true;
}

// Whether the first halves of the lists, and their second halves, are worth an If.
bool are_halves_costly(const std::vector<const Values*>& lists) {
  Values halves[2];
  for (const Values* list : lists) {
    halves[0].append_range(std::span(*list).first(list->size() / 2));
    halves[1].append_range(std::span(*list).subspan(list->size() / 2));
  }
  return is_worth_an_if(exclusive_work(halves[0]), exclusive_work(halves[1]));
}

IndexBuilder::MakeFork selecting(Patch& patch) {
  return [&patch](Value* condition, Value* if_true, Value* if_false) {
    return patch.add("Select", {condition, if_false, if_true});
  };
}

// Each group of choices is judged once in a sweep, at its first member.
class Judge {
 protected:
  bool was_judged(const Node& node) const { return judged_.contains(&node); }
  template <class Choice>
  void note(const std::vector<Choice>& group) {
    for (size_t k = 1; k < group.size(); ++k) judged_.insert(group[k].node);
  }

 private:
  std::unordered_set<const Node*> judged_;
};

class SplitCostlyPick : Judge {
 public:
  Outcome operator()(Node& node, Patch& patch) {
    auto first = may_branch(node, patch) && !was_judged(node) ? as_pick(node) : std::nullopt;
    if (!first || first->items.size() < 2) return declined();
    const auto read_alike = [index = first->index, count = first->items.size()](Node& other) {
      auto pick = as_pick(other);
      return pick && pick->index == index && pick->items.size() == count ? pick : std::nullopt;
    };
    const std::vector<Pick> group = with_siblings(std::move(*first), read_alike);
    note(group);
    std::vector<const Values*> lists;
    lists.reserve(group.size());
    for (const Pick& pick : group) lists.push_back(&pick.items);
    if (!are_halves_costly(lists)) return declined(kTooCheap);

    lowering::Builder builder(node, patch);
    IndexBuilder indices(builder);
    for (const Pick& pick : group) {
      replace_pick(patch, pick, indices.bisect(pick.index, pick.wraps, alternatives_of(patch, pick), selecting(patch)));
    }
    return applied();
  }
};

struct LongChain {
  Node* node;
  Chain chain;
};

// As in a network with early exits, where each condition waits for another layer.
bool has_costly_conditions(const Chain& chain) {
  // A few of them together must be worth an If.
  constexpr double kFew = 8;
  Values ends = chain.leaves;
  const double of_leaves = exclusive_work(ends).cost;
  for (const Chain::Link& link : std::span(chain.links).subspan(1)) ends.push_back(link.condition);
  const double of_each = (exclusive_work(ends).cost - of_leaves) / static_cast<double>(chain.links.size());
  return is_worth_an_if({.cost = kFew * of_each}, {});
}

// One that is much deeper than halving would make it, and that loses little by computing all of its conditions.
std::optional<LongChain> as_long_chain(Node& node) {
  constexpr size_t kSlack = 3;
  if (!is_whole_fork(node) || continues_chain(node)) return std::nullopt;
  Chain chain = read_chain(node, is_whole_fork);
  if (chain.depth <= std::bit_width(chain.leaves.size()) + kSlack || has_costly_conditions(chain)) return std::nullopt;
  return LongChain{&node, std::move(chain)};
}

class BalanceCostlyChain : Judge {
 public:
  Outcome operator()(Node& node, Patch& patch) {
    auto first = may_branch(node, patch) && !was_judged(node) ? as_long_chain(node) : std::nullopt;
    if (!first) return declined();
    const auto read_alike = [condition = node.operand(0)](Node& other) {
      return other.operand(0) == condition ? as_long_chain(other) : std::nullopt;
    };
    const std::vector<LongChain> group = with_siblings(std::move(*first), read_alike);
    note(group);
    std::vector<const Values*> lists;
    lists.reserve(group.size());
    for (const LongChain& member : group) lists.push_back(&member.chain.leaves);
    if (!are_halves_costly(lists)) return declined(kTooCheap);

    lowering::Builder builder(node, patch);
    IndexBuilder indices(builder);
    for (const auto& [root, chain] : group) {
      patch.replace(root->output(),
                    indices.bisect(indices.leaf_position(chain), false, chain.leaves, selecting(patch)));
    }
    return applied();
  }
};

// Legalization puts a recurrent layer's last state right for an empty sequence, which is rare, so no work is saved.
bool mends_empty_sequence(const Fork& fork) {
  const Node* layer = without_reshapes(fork.sides[0])->producer();
  const Node* test = without_reshapes(fork.condition)->produced_by("Cast");
  return layer && test && is_one_of(*layer, {"LSTM", "GRU", "RNN", "Loop"}) &&
         is_integer(test->operand(0)->element_type());
}

// The shape that a side has to be broadcast to, or null if there is no need.
Value* shape_to_fill(Patch& patch, const Fork& fork) {
  if (is_whole_fork(*fork.node)) return nullptr;
  SizeBuilder sizes(patch, fork.node->graph());
  const Shape& shape = fork.node->output()->shape().value();
  return sizes.list(shape);
}

bool has_shape_at_hand(Patch& patch, const Fork& fork) {
  if (is_whole_fork(*fork.node)) return true;
  const auto& shape = fork.node->output()->shape();
  return shape && (to_ints(*shape) || SizeBuilder(patch, fork.node->graph()).can_build(*shape));
}

// Runtimes fuse a DequantizeLinear into its reader, so a body gets its own copy of one that stays outside.
void copy_into_body(Patch& patch, const Node& node, Graph& body, ValueMap& copies) {
  for (const Use* use : node.inputs()) {
    Value* value = use->value();
    if (copies.contains(value)) continue;
    if (const Node* dequantize = value ? value->produced_by("DequantizeLinear") : nullptr) {
      copy_into_body(patch, *dequantize, body, copies);
    } else {
      copies.emplace(value, value);
    }
  }
  patch.copy(node, body, copies);
}

void move_into_if(Patch& patch, Value* condition, const std::vector<Fork>& group, std::span<const Work> work) {
  if (condition->rank() > 1) condition = patch.add("Reshape", {condition, patch.list({1})});
  Node& branch = patch.add_if(condition->graph(), condition);
  ValueMap copies[2];
  for (const size_t k : {0, 1}) {
    for (const Node* node : work[k].nodes) copy_into_body(patch, *node, branch.body(k), copies[k]);
  }
  for (const Fork& fork : group) {
    Value* shape = shape_to_fill(patch, fork);
    Values results;
    for (const size_t k : {0, 1}) {
      Value* result = copies[k].try_emplace(fork.sides[k], fork.sides[k]).first->second;
      const bool is_short = shape && fork.sides[k]->shape() != fork.node->output()->shape();
      results.push_back(is_short ? patch.add_node(branch.body(k), "Expand", {result, shape}).output() : result);
    }
    patch.replace(fork.node->output(), patch.add_port(branch, {Role::Branch}, nullptr, results).output());
  }
}

// A chain is taken from its root: the rest of it moves into a body, and is judged there.
class BranchOnCostlyFork : Judge {
 public:
  Outcome operator()(Node& node, Patch& patch) {
    const auto first = as_fork(node);
    if (!first || was_judged(node) || !may_branch(node, patch) || known_int(first->condition)) return declined();
    if (continues_chain(node) || as_long_chain(node)) return declined();
    if (!has_shape_at_hand(patch, *first)) return declined("the shape of the result depends on both branches");
    Value* condition = without_reshapes(first->condition);
    if (known_count(condition) != 1) condition = first->condition;
    const auto read_alike = [&](Node& other) {
      const auto fork = as_fork(other);
      const bool is_alike = fork && without_reshapes(fork->condition) == condition && has_shape_at_hand(patch, *fork);
      return is_alike ? fork : std::nullopt;
    };
    const std::vector<Fork> group =
        is_shared(first->condition) ? with_siblings(*first, read_alike) : std::vector{*first};
    note(group);

    std::array<Work, 2> work;
    for (const size_t k : {0, 1}) {
      Values ends;
      for (const Fork& fork : group) ends.push_back(fork.sides[k]);
      work[k] = exclusive_work(ends);
    }
    if (!is_worth_an_if(work[0], work[1])) return declined(kTooCheap);
    if (std::ranges::any_of(group, mends_empty_sequence) && !is_worth_an_if({}, work[1])) {
      return declined("only an empty sequence would skip the costly branch");
    }
    move_into_if(patch, condition, group, work);
    return applied();
  }
};

}  // namespace
}  // namespace conditional

// Loops come first, since a cell that is raised or a product that is batched gains more. Sibling layers come after,
// since merging them would tie the branches together.
Pass costly_branches() {
  using namespace conditional;
  return {.name = "costly-branches",
          .summary = "Move costly alternatives of a Select or a Where into the bodies of an If",
          .group = "branch",
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"split-costly-select", picking_ops(), SplitCostlyPick()},
                                        {"balance-costly-chain", {"Select", "Where"}, BalanceCostlyChain()},
                                        {"select-to-if", {"Select", "Where"}, BranchOnCostlyFork()}};
          }};
}

}  // namespace regraft::passes
