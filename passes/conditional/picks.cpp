#include "regraft/passes/conditional/picks.h"

#include <algorithm>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/reshape.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/conditional/forks.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes::conditional {
namespace {

// A read of one position along an axis.
struct Read {
  Value* data;
  int64_t axis;
  Value* index;
};

const Node* sole_source(const Value* value) { return value->has_one_use() ? value->producer() : nullptr; }

Value* without_widening(Value* value) {
  value = without_reshapes(value);
  const Node* cast = value->produced_by("Cast");
  const bool widens =
      cast && value->element_type() == ElementType::I64 && cast->operand(0)->element_type() == ElementType::I32;
  return widens ? without_reshapes(cast->operand(0)) : value;
}

bool is_one_more(Value* end, Value* start) {
  const Node* sum = without_widening(end)->produced_by("Add");
  const auto adds_one_to = [&](size_t k) {
    return without_widening(sum->operand(k)) == without_widening(start) && known_int(sum->operand(1 - k)) == 1;
  };
  return sum && (adds_one_to(0) || adds_one_to(1));
}

// The Squeeze fails unless the Slice found its element.
std::optional<Read> read_by_slice(const Node& squeeze) {
  const Node* slice = sole_source(squeeze.operand(0));
  if (!slice || !slice->is("Slice") || !is_one_more(slice->operand(2), slice->operand(1))) return std::nullopt;
  const auto cuts = slice_axes(*slice);
  if (!cuts || cuts->size() != 1 || cuts->front().step != 1 || squeezed_axes(squeeze) != Ints{cuts->front().axis}) {
    return std::nullopt;
  }
  return Read{slice->operand(0), cuts->front().axis, slice->operand(1)};
}

std::optional<Read> read_of(const Node& node) {
  if (node.is("Squeeze")) return read_by_slice(node);
  Value* data = node.operand(0);
  Value* index = node.operand(1);
  if (!data->shape() || !sole_source(data)) return std::nullopt;
  if (node.is("GatherND")) {
    return node.attribute<int64_t>("batch_dims") == 0 ? std::optional(Read{data, 0, index}) : std::nullopt;
  }
  const int64_t axis = normalize_axis(node.attribute<int64_t>("axis"), *data->rank());
  if (node.is("Gather")) return Read{data, axis, index};
  Shape one_position = *data->shape();
  one_position[axis] = 1;
  if (index->shape() != one_position) return std::nullopt;
  const bool is_spread = index->producer() && is_one_of(*index->producer(), {"Expand", "Tile"});
  return Read{data, axis, is_spread ? index->producer()->operand(0) : index};
}

// The same read from the operand of a Transpose that moves nothing but the axis that is read.
Read before_transpose(const Read& read) {
  const Node* transpose = sole_source(read.data);
  auto perm = transpose && transpose->is("Transpose") ? permutation_of(*transpose) : std::nullopt;
  if (!perm) return read;
  const int64_t axis = (*perm)[read.axis];
  std::erase(*perm, axis);
  return std::ranges::is_sorted(*perm) ? Read{transpose->operand(0), axis, read.index} : read;
}

std::optional<Values> items_listed(const Value* sequence) {
  const Node* list = sole_source(sequence);
  return list && list->is("SequenceConstruct") ? std::optional(list->operands()) : std::nullopt;
}

// The values whose elements lie at the positions along the axis.
std::optional<Values> items_stacked(const Value* data, int64_t axis) {
  const Node* join = sole_source(data);
  while (join && only_reshapes(*join)) join = sole_source(join->operand(0));
  if (!join || !data->shape() || axis >= std::ssize(*data->shape())) return std::nullopt;
  const bool is_from_list = join->is("ConcatFromSequence");
  if (!is_from_list && !join->is("Concat")) return std::nullopt;
  auto items = is_from_list ? items_listed(join->operand(0)) : join->operands();
  if (!items || !items->front()->shape()) return std::nullopt;
  const Shape& shape = *items->front()->shape();
  if (std::ranges::any_of(*items, [&](const Value* item) { return item->shape() != shape; })) return std::nullopt;

  const bool adds_axis = is_from_list && join->attribute<int64_t>("new_axis") != 0;
  const int64_t joined = normalize_axis(join->attribute<int64_t>("axis"), shape.size() + adds_axis);
  // The type of a sequence does not give its length.
  if (adds_axis && join == data->producer()) return joined == axis ? items : std::nullopt;
  const Shape& whole = *data->shape();
  const bool lines_up = whole[axis] == std::ssize(*items) &&
                        product(std::span(whole).first(axis)) == product(std::span(shape).first(joined));
  return lines_up ? items : std::nullopt;
}

Value* reshaped_to(Patch& patch, Value* value, const Shape& shape) {
  Value* reshaped = reshape_statically(patch, value, shape);
  require(reshaped, "no fixed reshape takes an alternative to the shape of the result");
  return reshaped;
}

}  // namespace

std::vector<Name> picking_ops() { return {"Select", "Gather", "GatherElements", "GatherND", "SequenceAt", "Squeeze"}; }

std::optional<Pick> as_pick(Node& node) {
  if (node.is("Select")) {
    if (!is_choice(node) || known_count(node.operand(0)) != 1 || as_fork(node)) return std::nullopt;
    Values items = node.operands();
    items.erase(items.begin());
    return Pick{&node, without_reshapes(node.operand(0)), std::move(items)};
  }
  const auto is_open = [](const Value* index) { return known_count(index) == 1 && !known_int(index); };
  if (node.is("SequenceAt")) {
    auto items = is_open(node.operand(1)) ? items_listed(node.operand(0)) : std::nullopt;
    if (!items) return std::nullopt;
    return Pick{&node, without_reshapes(node.operand(1)), std::move(*items), true};
  }
  if (!is_one_of(node, {"Gather", "GatherElements", "GatherND", "Squeeze"})) return std::nullopt;
  const auto given = read_of(node);
  if (!given || !is_open(given->index) || !node.output()->shape()) return std::nullopt;
  const Read read = before_transpose(*given);
  auto items = items_stacked(read.data, read.axis);
  if (!items) return std::nullopt;
  return Pick{&node, without_reshapes(read.index), std::move(*items), true, true};
}

Values alternatives_of(Patch& patch, const Pick& pick) {
  Values alternatives = pick.items;
  if (!pick.reshapes) return alternatives;
  for (Value*& item : alternatives) {
    if (item->produced_by("Unsqueeze") && item->producer()->operand(0)->shape()) item = item->producer()->operand(0);
  }
  const Shape shape = *std::ranges::min(alternatives, {}, &Value::rank)->shape();
  for (Value*& item : alternatives) item = reshaped_to(patch, item, shape);
  return alternatives;
}

void replace_pick(Patch& patch, const Pick& pick, Value* chosen) {
  Value* result = pick.node->output();
  patch.replace(result, pick.reshapes ? reshaped_to(patch, chosen, *result->shape()) : chosen);
}

}  // namespace regraft::passes::conditional
