#include "regraft/passes/loops/positions.h"

#include <algorithm>
#include <numeric>

#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/passes/loops/affine.h"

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

Ints without_axis(Ints perm, int64_t axis) {
  const int64_t source = perm[axis];
  perm.erase(perm.begin() + axis);
  for (int64_t& other : perm) other -= other > source;
  return perm;
}

}  // namespace regraft::passes
