#include "regraft/passes/chains/pieces.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/indices.h"
#include "regraft/core/ops/structure/slice.h"

namespace regraft::passes {
namespace {

constexpr size_t kManyParts = 64;

std::optional<Piece> piece_of_slice(const Node& slice) {
  auto axes = slice_axes(slice);
  if (!axes || std::ranges::any_of(*axes, [](const SliceAxis& one) { return one.step != 1; })) return std::nullopt;
  const Shape& whole = *slice.operand(0)->shape();
  std::erase_if(*axes, [&](const SliceAxis& one) { return one.length == whole[one.axis]; });
  if (axes->size() != 1) return std::nullopt;
  return Piece{slice.operand(0), axes->front().axis, axes->front().start, axes->front().length};
}

std::optional<Piece> piece_of_gather(const Node& gather) {
  const Value& indices = *gather.operand(1);
  const auto positions = indices.facts.contents && indices.rank() <= 1 ? known_ints(&indices) : std::nullopt;
  Piece piece{.whole = gather.operand(0), .axis = axis_of(gather), .keeps_axis = indices.rank() == 1};
  const auto size = piece.size_of_whole().constant();
  if (!positions || positions->empty() || !size || !ops::indices_fit(&indices, *size)) return std::nullopt;
  piece.start = ops::normalize_index(positions->front(), *size);
  for (const int64_t position : *positions) {
    if (piece.end() != ops::normalize_index(position, *size)) return std::nullopt;
    piece.length = piece.length + 1;
  }
  return piece;
}

Piece piece_of_split(const Node& split, const Value& value) {
  Piece piece{split.operand(0), axis_of(split)};
  for (const Value* part : split.outputs()) {
    piece.start = piece.end();
    piece.length = (*part->shape())[piece.axis];
    if (part == &value) break;
  }
  return piece;
}

}  // namespace

std::optional<Piece> piece_of(const Value& value) {
  const Node* node = value.producer();
  if (!node || !value.shape() || !node->operand(0) || !node->operand(0)->shape()) return std::nullopt;
  if (node->is("Slice")) return piece_of_slice(*node);
  if (node->is("Gather")) return piece_of_gather(*node);
  return node->is("Split") ? std::optional(piece_of_split(*node, value)) : std::nullopt;
}

std::optional<Piece> Offsets::piece_of(const Value& value) {
  const Node* split = value.produced_by("Split");
  if (!split || split->outputs().size() < kManyParts || !value.shape() || !split->operand(0)->shape())
    return passes::piece_of(value);
  const int64_t axis = axis_of(*split);
  std::vector<Dim>& starts = starts_[split];
  if (starts.empty()) {
    starts.emplace_back(0);
    for (const Value* part : split->outputs()) starts.push_back(starts.back() + (*part->shape())[axis]);
  }
  const size_t index =
      std::ranges::lower_bound(split->outputs(), value.serial(), {}, &Value::serial) - split->outputs().begin();
  return Piece{split->operand(0), axis, starts[index], (*value.shape())[axis]};
}

std::pair<size_t, Dim> Offsets::skip_to(const Node& concat, const Dim& position) {
  if (concat.operand_count() < kManyParts || !position.constant()) return {0, 0};
  const int64_t axis = axis_of(concat);
  const auto [entry, is_new] = ends_.try_emplace(&concat);
  Ints& ends = entry->second;
  for (size_t k = 0; is_new && k < concat.operand_count() && concat.operand(k)->shape(); ++k) {
    const auto end = ((*concat.operand(k)->shape())[axis] + (ends.empty() ? 0 : ends.back())).constant();
    if (!end) break;
    ends.push_back(*end);
  }
  const size_t skipped = std::ranges::lower_bound(ends, *position.constant()) - ends.begin();
  return {skipped, skipped == 0 ? 0 : ends[skipped - 1]};
}

Value* cut_out(Patch& patch, const Piece& piece) {
  if (piece.length == piece.size_of_whole()) return piece.whole;
  if (!piece.is_fixed()) return nullptr;
  return patch.add("Slice", {piece.whole, patch.list({*piece.start.constant()}), patch.list({*piece.end().constant()}),
                             patch.list({piece.axis})});
}

int64_t axis_of(const Node& node) {
  require(node.operand(0)->rank(), "the rank is unknown");
  return normalize_axis(node.attribute<int64_t>("axis"), *node.operand(0)->rank());
}

}  // namespace regraft::passes
