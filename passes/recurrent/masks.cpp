#include "regraft/passes/recurrent/masks.h"

#include <algorithm>

#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"

namespace regraft::passes {
namespace {

Dim trip_symbol() { return Dim::named("#trip"); }

// The position that a trip reads along the view's time axis.
Dim step_of(const View& view) {
  return view.reverse ? (*view.value->shape())[view.time] - 1 - trip_symbol() : trip_symbol();
}

// These hold any step that sequence_lens can.
bool counts_steps(const Value* value) {
  return value->element_type() == ElementType::I32 || value->element_type() == ElementType::I64;
}

// A mask may have been made ahead of the If that guards the loop.
View origin_beyond_branches(View view, const Node& loop) {
  while (true) {
    view = origin(std::move(view), loop);
    const Port* port = view.value->producer() ? nullptr : view.value->port();
    if (!port || !port->node().is("If")) return view;
    view.value = port->input();
  }
}

// An integer that all rows share, in terms of the trip number.
Dim position(const View& given, const Node& loop, int depth = 0) {
  constexpr int kMaxDepth = 8;
  const View view = origin_beyond_branches(given, loop);
  Value* value = view.value;
  const bool is_one_number = std::ranges::count(view.at, view.at[0]) == std::ssize(view.at);
  if (depth > kMaxDepth || !counts_steps(value) || !is_one_number) return Dim::unknown();
  const Node* node = value->producer();
  const auto operand = [&](size_t k) { return position(broadcast_from(view, node->operand(k)), loop, depth + 1); };
  if (node && node->is("Cast")) return operand(0);
  if (node && node->is("Add")) return operand(0) + operand(1);
  if (node && node->is("Sub")) return operand(0) - operand(1);
  if (view.time != kNoAxis) {
    if (node && node->is("Range")) return known_dim(node->operand(0)) + known_dim(node->operand(2)) * step_of(view);
    const auto steps = known_ints(value);
    const bool counts_up = steps && (*value->shape())[view.time] == std::ssize(*steps) && is_identity(*steps);
    return counts_up ? step_of(view) : Dim::unknown();
  }
  const Port* port = !node && &value->graph() == &loop.body() ? value->port() : nullptr;
  if (port && port->role() == Role::Iteration) return trip_symbol();
  if (port && port->role() == Role::Invariant) return position({port->input(), view.at, view.batch}, loop, depth + 1);
  return value->facts.contents && rows_of(view) == 1 ? value->facts.contents->at(view.at[0]) : Dim::unknown();
}

bool has_one_for_each_row(const View& view) {
  const auto features = feature_shape(view);
  return features && element_count(*features) == 1;
}

// The mask that the condition is, or is the opposite of.
std::optional<Mask> read_condition(const View& given, const View& input, const Node& loop, bool& is_opposite) {
  const View view = origin_beyond_branches(given, loop);
  const Node* node = view.value->producer();
  if (!node) return std::nullopt;
  if (node->is("Not") || node->is("Expand")) {
    const View operand = broadcast_from(view, node->operand(0));
    const bool adds_rows = rows_of(view) != rows_of(operand) && rows_of(view) != rows_of(input);
    is_opposite ^= node->is("Not");
    return adds_rows ? std::nullopt : read_condition(operand, input, loop, is_opposite);
  }
  const bool is_less = node->is("Less") || node->is("LessOrEqual");
  if (!is_less && !node->is("Greater") && !node->is("GreaterOrEqual")) return std::nullopt;
  const bool is_strict = node->is("Less") || node->is("Greater");
  for (size_t side = 0; side < 2; ++side) {
    const View lengths = broadcast_from(view, node->operand(1 - side));
    if (!is_invariant(lengths, loop) || !has_one_for_each_row(lengths) || !counts_steps(lengths.value)) continue;
    const auto lead = (position(broadcast_from(view, node->operand(side)), loop) - step_of(input)).constant();
    constexpr Interval kSmall{-(1 << 20), 1 << 20};
    if (!lead || !kSmall.contains(*lead)) continue;
    const bool holds_at_first = is_less == (side == 0);
    is_opposite ^= !holds_at_first;
    return Mask{lengths, (holds_at_first == is_strict ? 0 : 1) - *lead};
  }
  return std::nullopt;
}

}  // namespace

std::optional<MaskedChoice> read_mask(const View& result, const View& input, const Node& loop) {
  const Node* where = result.value->produced_by("Where");
  if (!where) return std::nullopt;
  bool is_opposite = false;
  const auto mask = read_condition(broadcast_from(result, where->operand(0)), input, loop, is_opposite);
  if (!mask) return std::nullopt;
  return MaskedChoice{*mask, where->operand(is_opposite ? 2 : 1), where->operand(is_opposite ? 1 : 2)};
}

Value* sequence_lengths(Patch& patch, const Mask& mask, Value* steps, const Node& loop) {
  const auto cast = [&](Value* value, ElementType type) {
    return patch.add("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
  };
  const auto plus = [&](Value* value, int64_t amount) {
    return amount == 0 ? value : patch.add("Add", {value, scalar(patch, amount)});
  };
  Value* lengths = outside(patch, mask.lengths.value, loop);
  if (lengths->rank() != 1) lengths = patch.add("Reshape", {lengths, patch.list({-1})});
  // The offset comes last, so that it cannot overflow.
  lengths = least_of(patch, cast(lengths, ElementType::I64), plus(steps, -mask.offset));
  return cast(plus(greatest_of(patch, lengths, scalar(patch, -mask.offset)), mask.offset), ElementType::I32);
}

}  // namespace regraft::passes
