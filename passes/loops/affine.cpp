#include "regraft/passes/loops/affine.h"

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/op.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

constexpr int kMaxDepth = 12;
constexpr std::string_view kCutToCount = "regraft.cut_to_count";
constexpr std::string_view kNeedsATrip = "regraft.needs_a_trip";

const Port* invariant_port(const Value& value) {
  const Port* port = value.producer() ? nullptr : value.port();
  return port && port->role() == Role::Invariant ? port : nullptr;
}

bool keeps_element(const Node& node) {
  if (node.is("Cast")) return holds_every_value(node.output()->element_type(), node.operand(0)->element_type());
  return node.is("Identity") || node.is("Expand") || only_reshapes(node);
}

Dim unwrap(const Value* value, int depth) {
  Dim known = known_dim(value);
  if (known.constant() || known.is_unknown() || depth == 0) return known;
  if (const Port* port = invariant_port(*value)) return unwrap(port->input(), depth - 1);
  const Node* node = value->producer();
  if (!node) return known;
  const auto operand = [&](size_t index) { return unwrap(node->operand(index), depth - 1); };
  if (node->is("Add")) return operand(0) + operand(1);
  if (node->is("Sub")) return operand(0) - operand(1);
  if (node->is("Mul")) return operand(0) * operand(1);
  if (node->is("Neg")) return -operand(0);
  return keeps_element(*node) ? operand(0) : known;
}

Value* copy_out(Patch& patch, Node& loop, Value* value, ValueMap& copies) {
  if (value->constant()) return patch.constant(loop.graph(), *value->constant());
  if (const auto found = copies.find(value); found != copies.end()) return found->second;
  if (const Port* port = invariant_port(*value)) return port->input();
  const Node* node = value->producer();
  if (!node) {
    require(value->port()->role() == Role::Iteration, "a bound is computed from a carry or a slice");
    return patch.constant(loop.graph(), Tensor::scalar<int64_t>(0).reshaped(Ints(*value->rank(), 1)));
  }
  require(node->bodies().empty() && is_pure(*node) && !can_fail(*node), "a bound is computed by a node that may fail");
  for (Value* operand : node->operands()) {
    if (operand) copies[operand] = copy_out(patch, loop, operand, copies);
  }
  patch.copy(*node, loop.graph(), copies);
  return copies.at(value);
}

Value* number_like(Patch& patch, const Value& model, int64_t number) {
  return patch.constant(model.graph(), Tensor::from_ints(model.element_type(), {}, Ints{number}));
}

}  // namespace

Dim unwrapped(const Value* value) { return unwrap(value, kMaxDepth); }

std::optional<Affine> affine_in(const Node& loop, const Dim& element) {
  if (is_defined_outside(element, loop)) return Affine{element};
  const Port* iteration = loop.port(Role::Iteration);
  const Dim trip = iteration ? known_dim(iteration->parameter()) : Dim::unknown();
  if (!trip.symbol()) return std::nullopt;
  const auto at = [&](int64_t number) {
    return element.substitute(
        [&](const Symbol& symbol) { return symbol == *trip.symbol() ? std::optional<Dim>(number) : std::nullopt; });
  };
  const Dim start = at(0);
  const auto step = (at(1) - start).constant();
  constexpr Interval kSteps{-(int64_t{1} << 24), int64_t{1} << 24};
  if (!step || !kSteps.contains(*step) || !is_defined_outside(start, loop)) return std::nullopt;
  const Affine affine{start, *step};
  return affine.at(trip) == element ? std::optional(affine) : std::nullopt;
}

bool stays_within(const Node& loop, const Affine& index, const Dim& low, const Dim& high) {
  const auto holds_for = [&](const Dim& trips) {
    const Dim last = index.at(trips - 1);
    return provably_less_equal(low, index.step < 0 ? last : index.start) &&
           (high == Interval().max || provably_less_equal(index.step < 0 ? index.start : last, high));
  };
  return holds_for(trip_bound(loop)) || (loop.operand(0) && holds_for(unwrapped(loop.operand(0))));
}

Value* source_of(Value* value) {
  while (const Port* port = invariant_port(*value)) value = port->input();
  return value;
}

std::optional<double> constant_number(const Value* value) {
  return value && value->constant() && value->constant()->count() == 1 ? value->constant()->splat() : std::nullopt;
}

Value* on_first_trip(Patch& patch, Node& loop, Value* value) {
  ValueMap copies;
  return copy_out(patch, loop, value, copies);
}

Value* trips_of(Patch& patch, Node& loop) {
  Value* count = loop.operand(0);
  const Port* slice = loop.port(Role::Slice);
  require(count || slice, "nothing ends the loop");
  if (count) count = not_below(patch, as_scalar(patch, count), scalar(patch, 0));
  if (!slice || is_cut_to_count(*slice)) return count;
  Value* length = size_of(patch, slice->input(), slice->axis());
  if (count && provably_less_equal(known_dim(count), known_dim(length))) return count;
  return !count || provably_less_equal(known_dim(length), known_dim(count)) ? length : least_of(patch, count, length);
}

Value* converted(Patch& patch, Value* value, ElementType type) {
  return value->element_type() == type ? value : patch.add("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Value* as_index(Patch& patch, Value* value) { return as_scalar(patch, converted(patch, value, ElementType::I64)); }

Value* shifted(Patch& patch, Value* value, int64_t offset) {
  return offset == 0 ? value : patch.add("Add", {value, number_like(patch, *value, offset)});
}

// Max takes integers only from opset 12.
Value* not_below(Patch& patch, Value* value, Value* bound) {
  if (provably_less_equal(known_dim(bound), known_dim(value))) return value;
  Value* greatest = patch.add("Max", {value, bound});
  if (!patch.target().objection(*greatest->producer())) return greatest;
  return patch.add("Where", {patch.add("Less", {value, bound}), bound, value});
}

Value* advanced(Patch& patch, Value* start, int64_t step, Value* trip) {
  Value* distance = converted(patch, trip, start->element_type());
  if (step == -1) return patch.add("Sub", {start, distance});
  if (step != 1) distance = patch.add("Mul", {distance, number_like(patch, *distance, step)});
  return known_int(start) == 0 && start->rank() == 0 ? distance : patch.add("Add", {distance, start});
}

bool slices_end_with_the_loop(const Node& loop) {
  const Port* slice = loop.port(Role::Slice);
  if (!slice || !loop.operand(0) || is_cut_to_count(*slice)) return true;
  const auto axis = normalized_axis(*slice);
  return axis && provably_less_equal((*slice->input()->shape())[*axis], max(known_dim(loop.operand(0)), 0));
}

// A loop inside a body may be moved to where it runs more often, so only those of the main graph are marked.
void mark_needs_a_trip(Node& loop) {
  if (!loop.graph().owner() && !needs_a_trip(loop)) loop.metadata.emplace_back(kNeedsATrip, "");
}

bool needs_a_trip(const Node& loop) { return find_metadata(loop.metadata, kNeedsATrip) != nullptr; }

void mark_cut_to_count(Node& cut) { cut.metadata.emplace_back(kCutToCount, ""); }

bool is_cut_to_count(const Port& slice) {
  const Node* cut = slice.input()->producer();
  return cut && slice.node().operand(0) && find_metadata(cut->metadata, kCutToCount);
}

}  // namespace regraft::passes
