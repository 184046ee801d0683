// Slices and Gathers that share out one tensor are a Split, and a Split with one reader is a Slice.
#include <map>

#include "regraft/passes/chains/family.h"
#include "regraft/passes/chains/pieces.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

struct Part {
  Value* value = nullptr;
  Piece piece;
};

// Readers of the tensor that cover the axis once, in order. Empty if there are none.
std::vector<Part> tiling_of(const Value& whole, int64_t axis, int64_t size) {
  std::multimap<int64_t, Part> by_start;
  for (const Use& use : whole.uses()) {
    if (!use.user() || !is_one_of(*use.user(), {"Slice", "Gather"}) || !use.user()->is_used()) continue;
    const auto piece = piece_of(*use.user()->output());
    if (piece && piece->whole == &whole && piece->axis == axis && piece->is_fixed() && piece->length != 0) {
      by_start.emplace(*piece->start.constant(), Part{use.user()->output(), *piece});
    }
  }
  std::map<int64_t, const Part*> ending_at{{0, nullptr}};
  for (const auto& [start, part] : by_start) {
    if (ending_at.contains(start)) ending_at[*part.piece.end().constant()] = &part;
  }
  std::vector<Part> parts;
  for (const Part* part = ending_at[size]; part; part = ending_at[*part->piece.start.constant()])
    parts.push_back(*part);
  std::ranges::reverse(parts);
  return parts;
}

// A reshape that follows takes in the Squeeze that a dropped axis needs.
bool needs_own_squeeze(const Part& part) {
  const Node* reader = only_reader(*part.value);
  return !part.piece.keeps_axis && !(reader && is_one_of(*reader, {"Reshape", "Unsqueeze", "Squeeze", "Flatten"}));
}

Outcome split_for_siblings(Node& node, Patch& patch) {
  Value* whole = node.operand(0);
  // Runtimes take a Slice between DequantizeLinear and QuantizeLinear into integers, one reader at a time.
  if (whole->has_one_use() || whole->facts.contents || whole->produced_by("DequantizeLinear")) return declined();
  const auto first = piece_of(*node.output());
  if (!first || first->start != 0) return declined();
  const auto size = first->size_of_whole().constant();
  if (!size) return declined("the axis has no fixed size");
  const std::vector<Part> parts = tiling_of(*whole, first->axis, *size);
  if (parts.empty()) return declined("the pieces do not cover the axis once");
  if (std::ssize(parts) <= 1 + std::ranges::count_if(parts, needs_own_squeeze))
    return declined("it would save no node");
  Ints sizes;
  for (const Part& part : parts) sizes.push_back(*part.piece.length.constant());
  const Node& split =
      patch.add_node(node.graph(), "Split", {whole, patch.list(sizes)}, {{"axis", first->axis}}, parts.size());
  for (size_t k = 0; k < parts.size(); ++k) {
    Value* result = split.output(k);
    patch.replace(parts[k].value,
                  parts[k].piece.keeps_axis ? result : patch.add("Squeeze", {result, patch.list({first->axis})}));
  }
  return applied();
}

Outcome slice_for_one_part(Node& node, Patch& patch) {
  if (std::ranges::count_if(node.outputs(), &Value::is_used) != 1) return declined();
  Value* used = *std::ranges::find_if(node.outputs(), &Value::is_used);
  const auto piece = piece_of(*used);
  Value* slice = piece ? cut_out(patch, *piece) : nullptr;
  if (!slice) return declined("the part's bounds are not constants");
  patch.replace(used, slice);
  return applied();
}

}  // namespace

Pass sibling_slices() {
  return {.name = "sibling-slices",
          .summary = "Turn the Slices and Gathers that share out a tensor into one Split",
          .group = std::string(kCompactGroup),
          .after = {"gather-chains"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"split-for-siblings", {"Slice", "Gather"}, split_for_siblings},
                                        {"slice-for-one-part", {"Split"}, slice_for_one_part}};
          }};
}

}  // namespace regraft::passes
