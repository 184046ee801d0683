#include "regraft/passes/chains/pieces.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/indices.h"
#include "regraft/core/ops/structure/slice.h"

namespace regraft::passes {
namespace {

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
