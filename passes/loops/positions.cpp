#include "regraft/passes/loops/positions.h"

#include <algorithm>
#include <numeric>

#include "regraft/core/control_flow.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/passes/building.h"

namespace regraft::passes {
namespace {

Dim entry_of(const Value* list, int64_t entry) {
  if (known_count(list) == 1) return unwrapped(list);
  const auto entries = known_dims(list);
  return entries ? entries->at(entry) : Dim::unknown();
}

}  // namespace

std::optional<Cut> only_cut_of(const Node& slice) {
  const auto axes = slice_axes(slice);
  std::optional<Cut> cut;
  for (int64_t entry = 0; axes && entry < std::ssize(*axes); ++entry) {
    const SliceAxis& one = (*axes)[entry];
    if (one.step != 1) return std::nullopt;
    if (one.start == 0 && one.length == (*slice.operand(0)->shape())[one.axis]) continue;
    if (cut) return std::nullopt;
    cut = Cut{one.axis, entry, entry_of(slice.operand(1), entry), entry_of(slice.operand(2), entry)};
  }
  return cut;
}

bool must_be_filled(const Value& value, int64_t axis) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Node* user = use.user();
    if (!user || user->operand(0) != &value || (!user->is("Squeeze") && !user->is("Reshape"))) return false;
    const auto list = known_ints(user->operand(1));
    if (!list) return false;
    if (user->is("Squeeze")) return std::ranges::contains(normalize_axes(*list, *value.rank()), axis);
    return std::ranges::all_of(*list, [](int64_t size) { return size > 0; });
  });
}

Value* with_index_axes(Patch& patch, Value* step, int64_t axis, size_t index_rank) {
  Ints axes(index_rank);
  std::ranges::iota(axes, axis);
  return axes.empty() ? step : patch.add("Unsqueeze", {step, patch.list(axes)});
}

bool counts_from_zero(const Value& value) {
  const Node* range = value.produced_by("Range");
  return range && known_int(range->operand(0)) == 0 && known_int(range->operand(2)) == 1;
}

Ints without_axis(Ints perm, int64_t axis) {
  const int64_t source = perm[axis];
  perm.erase(perm.begin() + axis);
  for (int64_t& other : perm) other -= other > source;
  return perm;
}

bool covers_axis(const Node& loop, const Affine& index, const Dim& length) {
  if (trip_bound(loop) != length) return false;
  if (index.step == 1) return index.start == 0 || index.start == -length;
  return index.step == -1 && (index.start == -1 || index.start == length - 1);
}

bool lies_in_a_row(const Node& loop, const Affine& index) {
  return index.step >= -1 && stays_within(loop, index, 0, Interval().max);
}

Value* first_position(Patch& patch, Node& loop, Value* value, const Affine& index) {
  const auto known = index.start.constant();
  return known ? scalar(patch, *known) : as_index(patch, on_first_trip(patch, loop, value));
}

Value* lowest_position(Patch& patch, Node& loop, Value* value, const Affine& index, Value* trips) {
  if (index.step > 0) return first_position(patch, loop, value, index);
  auto lowest = index.at(known_dim(trips) - 1).constant();
  if (!lowest && known_dim(trips) == max(known_dim(loop.operand(0)), 0)) {
    lowest = index.at(unwrapped(loop.operand(0)) - 1).constant();
  }
  if (lowest) return scalar(patch, *lowest);
  return patch.add("Sub", {shifted(patch, first_position(patch, loop, value, index), 1), trips});
}

}  // namespace regraft::passes
