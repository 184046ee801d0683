#include "regraft/passes/linear/unpacking.h"

#include <algorithm>

#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"
#include "regraft/passes/linear/above_split.h"
#include "regraft/passes/linear/affine.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes::linear {
namespace {

// Each position along the axis, without that axis.
struct Unpacking {
  int64_t axis = 0;
  Values parts;
};

std::optional<Unpacking> by_split(const Node& split, const Shape& whole) {
  Unpacking found{normalize_axis(split.attribute<int64_t>("axis"), whole.size())};
  Shape part = whole;
  part.erase(part.begin() + found.axis);
  for (const Node* reader : like_readers(split.outputs())) {
    if (!only_reshapes(*reader) || reader->output()->shape() != part) return std::nullopt;
    found.parts.push_back(reader->output());
  }
  return found;
}

std::optional<Unpacking> by_gathers(const Value& whole) {
  Unpacking found{.parts = Values(whole.uses().size())};
  for (const Use& use : whole.uses()) {
    const Node* gather = use.user();
    if (!gather || !gather->is("Gather") || gather->operand(1)->rank() != 0) return std::nullopt;
    const int64_t axis = normalize_axis(gather->attribute<int64_t>("axis"), *whole.rank());
    const int64_t count = std::ssize(found.parts);
    const int64_t index = known_int(gather->operand(1)).value_or(count);
    if (index < -count || index >= count || (&use != whole.uses().first() && axis != found.axis)) return std::nullopt;
    found.axis = axis;
    found.parts[(index + count) % count] = gather->output();
  }
  return std::ranges::contains(found.parts, nullptr) ? std::nullopt : std::optional(found);
}

std::optional<Unpacking> unpacking_of(const Value& whole) {
  if (!whole.shape()) return std::nullopt;
  const Node* reader = only_reader(whole);
  auto found = reader && reader->is("Split") ? by_split(*reader, *whole.shape()) : by_gathers(whole);
  const bool is_whole = found && found->parts.size() > 1 && (*whole.shape())[found->axis] == std::ssize(found->parts);
  return is_whole ? found : std::nullopt;
}

}  // namespace

Outcome unpack_by_split(Node& reshape, Patch& patch) {
  const Value* whole = reshape.output();
  if (!whole->shape()) return declined();
  const Node* reader = only_reader(*whole);
  const bool is_transposed = reader && reader->is("Transpose");
  const auto found = unpacking_of(is_transposed ? *reader->output() : *whole);
  if (!found) return declined();
  auto perm = is_transposed ? permutation_of(*reader) : identity_permutation(*whole->rank());
  if (!perm) return declined();

  Shape shape = *whole->shape();
  const int64_t packed = (*perm)[found->axis];
  const int64_t width = packed + 1 < std::ssize(shape) ? shape[packed + 1].constant().value_or(0) : 0;
  if (width == 0) return declined("no axis of fixed size follows the one that is unpacked");
  shape.erase(shape.begin() + packed);
  shape[packed] = width * std::ssize(found->parts);
  std::erase(*perm, packed);
  for (int64_t& axis : *perm) axis -= axis > packed ? 1 : 0;

  Value* joined = reshape_statically(patch, reshape.operand(0), shape);
  if (!joined) return declined("no constant target gives the joint shape for every size");
  const Node& split =
      patch.add_node("Split", {transpose(patch, joined, *perm), patch.list(Ints(found->parts.size(), width))},
                     {{"axis", inverse(*perm)[packed]}}, found->parts.size());
  for (size_t k = 0; k < found->parts.size(); ++k) patch.replace(found->parts[k], split.output(k));
  return applied();
}

}  // namespace regraft::passes::linear
