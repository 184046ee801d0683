#include "regraft/passes/loops/stacking.h"

#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/affine.h"

namespace regraft::passes {

bool has_steady_shape(const Value& value, const Node& loop) {
  return value.shape() &&
         std::ranges::all_of(*value.shape(), [&](const Dim& size) { return is_defined_outside(size, loop); });
}

Value* last_value(Patch& patch, Node& loop, Value* value) {
  for (const Port* carry : loop.ports(Role::Carry)) {
    if (carry->result() == value) return carry->output();
  }
  return patch.add_port(loop, {Role::Last}, nullptr, {value}).output();
}

Value* stack_steps(Patch& patch, Node& loop, Value* step, int64_t axis, bool reverse) {
  require(step->rank(), "the rank of a step is unknown");
  const size_t rank = *step->rank() + 1;
  Value* stack = patch.add_port(loop, {Role::Stack, 0, reverse}, nullptr, {step}).output();
  return transpose(patch, stack, moving_axis(rank, 0, normalize_axis(axis, rank)));
}

Value* concat_steps(Patch& patch, Node& loop, Value* step, int64_t axis, bool reverse) {
  require(has_steady_shape(*step, loop), "the steps may differ in shape");
  axis = normalize_axis(axis, *step->rank());
  if ((*step->shape())[axis] != 1) return patch.add_port(loop, {Role::Concat, axis, reverse}, nullptr, {step}).output();
  return stack_steps(patch, loop, patch.add_node(loop.body(), "Squeeze", {step, patch.list({axis})}).output(), axis,
                     reverse);
}

Value* unless_no_trips(Patch& patch, Node& loop, Value* stack, const Value& step, Value* otherwise,
                       const std::function<Value*(Graph&)>& combine) {
  if (runs_at_least_once(loop) || step.type().fixed_shape()) return combine(loop.graph());
  // With a condition, only the stack tells. One that is empty for another reason must keep its shape.
  require(always_continues(loop) || product(*step.shape()).range().min > 0,
          "the loop may make no trip, and then the stack's shape is unspecified");
  Value* amount = always_continues(loop) ? trips_of(patch, loop) : patch.add("Size", {stack});
  Node& guard = patch.add_if(loop.graph(), patch.add("Greater", {amount, scalar(patch, 0)}));
  return patch.add_port(guard, {Role::Branch}, nullptr, {combine(guard.body(0)), otherwise}).output();
}

Value* extend(Patch& patch, Node& loop, Value* start, Value* steps, const Value& step, int64_t axis, bool prepends) {
  return unless_no_trips(patch, loop, steps, step, start, [&](Graph& graph) {
    if (start->shape() && (*start->shape())[normalize_axis(axis, *start->rank())] == 0) return steps;
    const Values both = prepends ? Values{steps, start} : Values{start, steps};
    return patch.add_node(graph, "Concat", both, {{"axis", axis}}).output();
  });
}

Node* sole_update_of(const Port& carry) { return carry.result()->has_one_use() ? carry.result()->producer() : nullptr; }

Outcome rewrite_a_carry(Node& loop, Patch& patch, const std::function<bool(Port&)>& replace_output) {
  Outcome outcome = declined();
  for (Port* carry : loop.ports(Role::Carry)) {
    try {
      if (!replace_output(*carry)) continue;
      patch.remove(*carry);
      return applied();
    } catch (const Error& error) {
      patch.roll_back();
      outcome = declined(std::string(error.what()));
    }
  }
  return outcome;
}

}  // namespace regraft::passes
