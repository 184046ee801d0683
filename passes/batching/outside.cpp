#include "regraft/passes/batching/outside.h"

#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/op.h"
#include "regraft/passes/batching/trips.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/port_axes.h"

namespace regraft::passes {
namespace {

const Port* port_of_parameter(const Value& value) { return value.producer() ? nullptr : value.port(); }

// Weights that this patch has cut or turned are still in the body.
bool is_weight(const Value& factor) {
  const bool is_repacked = factor.produced_by("Split") || factor.produced_by("Transpose");
  return is_repacked ? is_weight(*factor.producer()->operand(0)) : is_invariant(factor);
}

// Over all steps, an op meets just the elements that the trips would have. But with no trips, it must not fail on
// shapes or invariants that the loop never looked at. Over no steps, a Gather has no indices to fail on.
bool may_fail_over_no_steps(const Node& node, std::span<const Steps> operands) {
  return can_fail(node) && !(node.is("Gather") && operands[1].axis);
}

}  // namespace

bool is_invariant(const Value& value) {
  if (value.constant()) return true;
  if (const Node* source = value.produced_by("DequantizeLinear")) {
    return std::ranges::all_of(source->operands(), [](const Value* part) { return !part || is_invariant(*part); });
  }
  const Port* port = port_of_parameter(value);
  return port && port->role() == Role::Invariant;
}

bool is_projection(const Node& node) {
  if (node.is("Gather")) return is_invariant(*node.operand(0));
  if (work_of(node) != Work::Multiplies || node.operand_count() < 2) return false;
  return is_weight(*node.operand(0)) || is_weight(*node.operand(1));
}

void erase_unused(Graph& body, Patch& patch) {
  for (Node* node = body.nodes().last(); node;) {
    Node& current = *std::exchange(node, node->previous());
    if (!current.is_used() && is_pure(current)) patch.erase(current);
  }
}

bool Outside::has(const Value& value) const {
  if (known_.contains(&value) || is_invariant(value)) return true;
  const Port* port = port_of_parameter(value);
  if (!port || !always_continues(loop_)) return false;
  if (port->role() == Role::Slice) return normalized_axis(*port).has_value();
  // A loop that holds nothing for each trip may make more of them than memory could list.
  return port->role() == Role::Iteration && (loop_.port(Role::Slice) || (loop_.operand(0) && loop_.port(Role::Stack)));
}

Steps Outside::steps_of(Value* value) {
  if (!value) return {};
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  Patch& patch = builder_.patch();
  if (value->constant()) return known_[value] = {patch.import(loop_.graph(), value)};
  if (value->producer()) {
    rebuild(*value->producer());
    return known_.at(value);
  }
  const Port& port = *value->port();
  if (port.role() == Role::Invariant) return {port.input()};
  if (port.role() == Role::Slice) return {port.input(), normalized_axis(port), port.reverse()};
  const Steps numbers{builder_.add("Range", {scalar(patch, 0), trip_limit(loop_, patch), scalar(patch, 1)}), 0};
  return known_[value] = port.spec().as_vector ? builder_.unsqueezed(numbers, 0) : numbers;
}

void Outside::check_growth(const Node& node, std::span<const Steps> operands) const {
  double held = 0;
  for (size_t k = 0; k < operands.size(); ++k) held += operands[k].axis ? nominal_size(*node.operand(k)) : 0;
  for (const Value* output : node.outputs()) {
    require(output->shape(), "a rank is unknown");
    require(nominal_size(*output) <= held || footprint_.admits(*output, is_projection(node)),
            "its result over all steps would dwarf the loop's inputs and outputs");
  }
}

void Outside::rebuild(const Node& node) {
  require(is_pure(node) && node.bodies().empty(), "it is random, unknown or has a body");
  std::vector<Steps> operands;
  for (Value* operand : node.operands()) operands.push_back(steps_of(operand));
  require(builder_.has_steps() || !may_fail_over_no_steps(node, operands), "it may fail, and the loop may not run");
  const auto leader = std::ranges::find_if(operands, [](const Steps& operand) { return operand.axis.has_value(); });
  if (leader == operands.end()) {
    ValueMap values;
    for (size_t k = 0; k < operands.size(); ++k) values[node.operand(k)] = operands[k].value;
    builder_.patch().copy(node, loop_.graph(), values);
    for (const Value* output : node.outputs()) known_[output] = {values.at(output)};
    return;
  }
  if (!node.is("Shape")) check_growth(node, operands);
  const bool reverse = leader->reverse;
  for (Steps& operand : operands) operand = builder_.with_direction(operand, reverse);
  const std::vector<Steps> results = over_all_steps(node, operands, builder_);
  for (size_t k = 0; k < results.size(); ++k) {
    require(std::cmp_equal(results[k].rank(), node.output(k)->rank().value_or(0)), "a rank is unknown");
  }
  for (size_t k = 0; k < results.size(); ++k) known_[node.output(k)] = {results[k].value, results[k].axis, reverse};
}

Value* Outside::output_of(const Port& port) {
  Patch& patch = builder_.patch();
  Steps steps = steps_of(port.result());
  if (port.role() == Role::Last) {
    require(builder_.has_steps(), "the loop may not run");
    return steps.axis ? pick(patch, steps.value, *steps.axis, scalar(patch, steps.reverse ? 0 : -1)) : steps.value;
  }
  const auto axis = normalized_axis(port);
  require(axis, "a rank is unknown");
  steps = steps.axis ? builder_.with_time_at(builder_.with_direction(steps, port.reverse()), *axis)
                     : builder_.repeated(steps, *axis, trip_limit(loop_, patch));
  if (port.role() == Role::Stack) return steps.value;
  Shape joined = *steps.value->shape();
  joined[*axis + 1] = joined[*axis] * joined[*axis + 1];
  joined.erase(joined.begin() + *axis);
  return builder_.reshaped(steps.value, joined, steps);
}

Value* Outside::inside(const Steps& steps) {
  Patch& patch = builder_.patch();
  if (!steps.axis) return patch.import(loop_.body(), steps.value);
  const Steps sliced =
      survives_slicing(*steps.value, *steps.axis, patch.target()) ? steps : builder_.with_time_at(steps, 0);
  return patch.add_port(loop_, {Role::Slice, *sliced.axis, sliced.reverse}, sliced.value).parameter();
}

}  // namespace regraft::passes
