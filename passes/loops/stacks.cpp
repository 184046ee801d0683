// Tensors that a loop fills step by step become stacks, and a stack of which only the end is read becomes that value.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"
#include "regraft/passes/loops/family.h"
#include "regraft/passes/loops/positions.h"
#include "regraft/passes/loops/stacking.h"

namespace regraft::passes {
namespace {

// The original copies all earlier steps on every trip.
//
//   Loop { carry a0 -> a; next a = Concat(a, h) -> y }   =>   Loop { concat h -> hs }; y = Concat(a0, hs)
Outcome recover_growing_concat(Node& loop, Patch& patch) {
  return rewrite_a_carry(loop, patch, [&](Port& carry) {
    const Node* concat = sole_update_of(carry);
    if (!concat || !concat->is("Concat") || concat->operand_count() < 2) return false;
    Values added = concat->operands();
    const bool prepends = added.back() == carry.parameter();
    if (!prepends && added.front() != carry.parameter()) return false;
    require(carry.parameter()->has_one_use(), "the body reads what has been joined");
    added.erase(prepends ? added.end() - 1 : added.begin());
    const int64_t axis = concat->attribute<int64_t>("axis");
    Value* step =
        added.size() == 1 ? added[0] : patch.add_node(loop.body(), "Concat", added, {{"axis", axis}}).output();
    Value* steps = concat_steps(patch, loop, step, axis, prepends);
    patch.replace(carry.output(), extend(patch, loop, carry.input(), steps, *step, axis, prepends));
    return true;
  });
}

// A read of one position: a Gather with one index, or a Slice that keeps at most one.
struct Position {
  int64_t axis;
  Dim index;
  size_t kept_axes;
  bool fails_if_empty;
};

std::optional<Position> position_read_by(const Node& node) {
  const Shape& shape = *node.operand(0)->shape();
  if (node.is("Gather")) {
    if (known_count(node.operand(1)) != 1) return std::nullopt;
    return Position{normalize_axis(node.attribute<int64_t>("axis"), shape.size()), known_dim(node.operand(1)),
                    *node.operand(1)->rank(), true};
  }
  const auto cut = only_cut_of(node);
  if (!cut) return std::nullopt;
  const Dim& length = shape[cut->axis];
  const bool runs_to_end =
      cut->end.range().min >= range_of(ElementType::I32).max || provably_less_equal(length, cut->end);
  if (!(cut->start == 0 ? cut->end == 1 : runs_to_end)) return std::nullopt;
  return Position{cut->axis, cut->start, 1, must_be_filled(*node.output(), cut->axis)};
}

bool is_carried(const Node& loop, const Value* result) {
  return std::ranges::contains(loop.ports(Role::Carry), result, [](const Port* carry) { return carry->result(); });
}

//   Loop { next h = h2; stack h2 -> hs }; Gather(hs, -1)   =>   Loop { next h = h2 -> last }
Outcome take_last_value(Node& node, Patch& patch) {
  Value* read = node.operand(0);
  const Node* permute = read->produced_by("Transpose");
  Value* stack = permute ? permute->operand(0) : read;
  const Port* port = stack->producer() ? stack->port() : nullptr;
  if (!port || port->role() != Role::Stack || !stack->rank() || !read->rank()) return declined();
  Ints perm = permute ? permutation_of(*permute).value_or(Ints()) : identity_permutation(*stack->rank());
  const auto position = position_read_by(node);
  if (!position || perm.empty() || perm[position->axis] != normalized_axis(*port)) return declined();
  const Dim& index = position->index;
  if (port->reverse() ? index != 0 : index != -1 && index != (*read->shape())[position->axis] - 1) return declined();

  Node& loop = port->node();
  if (!position->fails_if_empty && !runs_at_least_once(loop)) return declined("after zero trips the Slice is empty");
  if (!is_carried(loop, port->result()) && !(stack->has_one_use() && read->has_one_use())) {
    return declined("the stack is needed anyway");
  }
  Value* last =
      transpose(patch, last_value(patch, loop, port->result()), without_axis(std::move(perm), position->axis));
  patch.replace(node.output(), with_index_axes(patch, last, position->axis, position->kept_axes));
  return applied();
}

}  // namespace

Pass loop_stacks() {
  return {.name = "loop-stacks",
          .summary = "Turn a growing Concat into a stack, and the end of a stack into the last value",
          .after = {"loop-counts"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"recover-growing-concat", {"Loop"}, recover_growing_concat},
                                        {"take-last-value", {"Gather", "Slice"}, take_last_value}};
          }};
}

}  // namespace regraft::passes
