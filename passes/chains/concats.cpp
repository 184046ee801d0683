// What is joined only to be cut apart, or cut apart only to be joined, and what the operands of a Concat have in
// common.
#include <utility>

#include "regraft/core/ops/operands.h"
#include "regraft/passes/chains/family.h"
#include "regraft/passes/chains/pieces.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/elements.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

Outcome rejoin(Node& node, const Values& parts, Patch& patch) {
  if (parts == node.operands()) return declined();
  return replace_with(node, parts.size() == 1 ? parts[0] : patch.add("Concat", parts, node.attributes()), patch);
}

// Whether the part is a Concat on the same axis, which `node` can take in.
bool merges_into(const Value& part, const Node& node) {
  constexpr size_t kMostRepeated = 32;
  const Node* inner = part.produced_by("Concat");
  // A part that is listed again and again would multiply the operands at each level.
  const bool dies = inner && (part.has_one_use() || (node.operand_count() * inner->operand_count() <= kMostRepeated &&
                                                     is_read_only_by(part, node)));
  return dies && (inner->attributes() == node.attributes() || axis_of(*inner) == axis_of(node));
}

Outcome merge_concats(Node& node, Patch& patch) {
  // Of a long row, the last takes in all the others at once: one by one, each would copy the operands so far.
  constexpr size_t kMostCopied = 64;
  const Node* reader = node.output()->has_one_use() ? only_reader(*node.output()) : nullptr;
  const bool is_inner = reader && reader->is("Concat") && merges_into(*node.output(), *reader);
  Values parts;
  std::vector<const Use*> pending(node.inputs().rbegin(), node.inputs().rend());
  while (!pending.empty()) {
    const Use& use = *pending.back();
    pending.pop_back();
    if (!merges_into(*use.value(), *use.user()) || (use.user() != &node && !use.value()->has_one_use())) {
      parts.push_back(use.value());
      continue;
    }
    const auto inner = use.value()->producer()->inputs();
    if (is_inner && parts.size() + pending.size() + inner.size() > kMostCopied) return declined();
    pending.insert(pending.end(), inner.rbegin(), inner.rend());
  }
  return rejoin(node, parts, patch);
}

// Neighbouring pieces of one tensor become that tensor, or one Slice in the place of several.
Outcome join_adjacent_pieces(Node& node, Patch& patch) {
  const Values given = node.operands();
  Offsets offsets;
  Values parts;
  for (size_t first = 0, next = 0; first < given.size(); first = next) {
    auto run = offsets.piece_of(*given[next++]);
    for (; run && run->keeps_axis && run->axis == axis_of(node) && next < given.size(); ++next) {
      const auto piece = offsets.piece_of(*given[next]);
      if (!piece || piece->whole != run->whole || piece->axis != run->axis || piece->start != run->end()) break;
      run->length = run->length + piece->length;
    }
    const auto members = std::span(given).subspan(first, next - first);
    const auto dies = [](const Value* part) { return part->has_one_use() && !part->produced_by("Split"); };
    const bool gains = members.size() > 1 && (members.size() == given.size() || run->length == run->size_of_whole() ||
                                              std::ranges::all_of(members, dies));
    if (Value* joined = gains ? cut_out(patch, *run) : nullptr) {
      parts.push_back(joined);
    } else {
      parts.append_range(members);
    }
  }
  return rejoin(node, parts, patch);
}

// The same piece, of the operand that holds all of it.
std::optional<Piece> within_operand(Piece piece, const Node& concat, Offsets& offsets) {
  auto [next, skipped] = offsets.skip_to(concat, piece.start);
  piece.start = piece.start - skipped;
  for (; next < concat.operand_count() && concat.operand(next)->shape() && piece.start.range().max >= 0; ++next) {
    piece.whole = concat.operand(next);
    if (provably_less_equal(0, piece.start) && provably_less_equal(piece.end(), piece.size_of_whole())) return piece;
    piece.start = piece.start - piece.size_of_whole();
  }
  return std::nullopt;
}

// The operands that a piece covers exactly, if it does. Not very many, as each Slice of a long row would copy them.
Values operands_covered(const Piece& piece, const Node& concat, Offsets& offsets) {
  constexpr size_t kMostCovered = 256;
  Values covered;
  auto [next, position] = offsets.skip_to(concat, piece.start);
  for (; next < concat.operand_count() && position.range().min <= piece.end().range().max; ++next) {
    Value* part = concat.operand(next);
    if (!part->shape() || covered.size() == kMostCovered) break;
    if (position == piece.start || !covered.empty()) covered.push_back(part);
    position = position + (*part->shape())[piece.axis];
    if (position == piece.end()) return covered;
  }
  return {};
}

Outcome join_covered_operands(Node& node, Patch& patch, Offsets& offsets) {
  const Node* concat = node.operand(0)->produced_by("Concat");
  const auto piece = concat ? piece_of(*node.output()) : std::nullopt;
  if (!piece || piece->axis != axis_of(*concat)) return declined();
  const Values parts = operands_covered(*piece, *concat, offsets);
  if (parts.size() < 2) return declined();
  Value* result = patch.add("Concat", parts, concat->attributes());
  return result->shape() == node.output()->shape() ? replace_with(node, result, patch) : declined();
}

Outcome read_through_concat(Node& node, Patch& patch, Offsets& offsets) {
  const Node* concat = node.operand(0)->produced_by("Concat");
  if (!concat || !concat->output()->shape()) return declined();
  bool has_replaced = false;
  for (Value* output : node.outputs()) {
    auto piece = output->is_used() ? offsets.piece_of(*output) : std::nullopt;
    piece = piece && piece->axis == axis_of(*concat) ? within_operand(*piece, *concat, offsets) : std::nullopt;
    if (!piece || (node.is("Split") && piece->length != piece->size_of_whole())) continue;
    Value* result = piece->keeps_axis             ? cut_out(patch, *piece)
                    : piece->size_of_whole() == 1 ? patch.add("Squeeze", {piece->whole, patch.list({piece->axis})})
                    : piece->is_fixed()
                        ? patch.add("Gather", {piece->whole, patch.constant(Tensor::scalar(*piece->start.constant()))},
                                    node.attributes())
                        : nullptr;
    // An empty operand need not have the others' shape.
    if (!result || result->shape() != output->shape()) continue;
    patch.replace(output, result);
    has_replaced = true;
  }
  return has_replaced ? applied() : declined("no piece lies within one operand");
}

auto with_offsets(Outcome (*rewrite)(Node&, Patch&, Offsets&)) {
  return [rewrite, offsets = Offsets()](Node& node, Patch& patch) mutable { return rewrite(node, patch, offsets); };
}

//   Concat(Unsqueeze(a, [k]), Unsqueeze(b, [k]), axis=k)   =>   Reshape(Concat(a, b, axis=k))
Outcome stack_by_reshape(Node& node, Patch& patch) {
  const Value& result = *node.output();
  if (!result.shape() || result.facts.contents || node.operand_count() < 2) return declined();
  const int64_t axis = axis_of(node);
  Shape of_item = *result.shape();
  of_item.erase(of_item.begin() + axis);
  Values items;
  for (const Value* part : node.operands()) {
    const Node* unsqueeze = part->producer();
    if (!unsqueeze || !only_reshapes(*unsqueeze) || unsqueeze->operand(0)->shape() != of_item) return declined();
    if (!part->has_one_use()) return declined("an operand has other readers");
    items.push_back(unsqueeze->operand(0));
  }
  Value* stacked = stack_by_reshaping(patch, items, axis);
  return stacked ? replace_with(node, stacked, patch) : declined("no reshape of one Concat gives this shape");
}

// Rotary embeddings negate half of each query and key, and then multiply by a table that all layers share.
//
//   Mul(Concat(Neg(a), b), table)   =>   Mul(Concat(a, b), Mul(table, [-1, ..., 1, ...]))
Outcome move_signs_into_factor(Node& node, Patch& patch) {
  const Node* product = only_reader(*node.output());
  const auto negated = [](const Value* part) { return part->has_one_use() && part->produced_by("Neg"); };
  Values parts = node.operands();
  if (!product || !product->is("Mul") || !node.output()->shape() || std::ranges::none_of(parts, negated))
    return declined();
  Value* factor = product->operand(product->operand(0) == node.output());
  if (!factor->constant() && (factor->has_one_use() || factor->shape() == product->output()->shape())) {
    return declined("the factor is neither constant, nor shared and narrower");
  }
  const int64_t axis = axis_of(node);
  constexpr int64_t kMaxLength = 1024;
  if ((*node.output()->shape())[axis].constant().value_or(kMaxLength + 1) > kMaxLength) {
    return declined("the axis is long, or not of a fixed size");
  }
  std::vector<double> signs;
  for (Value*& part : parts) {
    signs.insert(signs.end(), *(*part->shape())[axis].constant(), negated(part) ? -1 : 1);
    if (negated(part)) part = part->producer()->operand(0);
  }
  Ints shape(*node.output()->rank() - axis, 1);
  shape[0] = std::ssize(signs);
  if (!is_float(factor->element_type())) return declined();
  Value* table = patch.add("Mul", {factor, patch.constant(Tensor::from_doubles(factor->element_type(), shape, signs))});
  patch.replace(product->output(), patch.add("Mul", {patch.add("Concat", parts, node.attributes()), table}));
  return applied();
}

// PyTorch writes `x[:, a:b] = y` as a scatter of single elements. Where a cache is filled stretch by stretch, the
// Concats then merge, and the old contents drop out.
Outcome concat_for_scatter(Node& node, Patch& patch) {
  Value* data = node.operand(0);
  Value* updates = node.operand(2);
  const Value& indices = *node.operand(1);
  if (node.attribute<std::string>("reduction") != "none" || !data->shape() || data->rank() != updates->rank())
    return declined();
  const auto scatters_on = [&](const Use& use) {
    return use.user() && use.user()->is("ScatterND") && use.user()->operand(0) == node.output();
  };
  const bool is_in_a_row = data->produced_by("Concat") || std::ranges::any_of(node.output()->uses(), scatters_on);
  if (!is_in_a_row && (indices.constant() || !indices.has_one_use())) return declined("it would take more nodes");
  auto grid = grid_of(indices);
  if (!grid) return declined("the indices are not a box of positions");
  const auto axis =
      static_cast<size_t>(std::ranges::mismatch(*data->shape(), *updates->shape()).in1 - data->shape()->begin());
  if (axis >= grid->corner.size()) return declined();
  const Piece written{data, static_cast<int64_t>(axis), std::exchange(grid->corner[axis], 0),
                      (*updates->shape())[axis]};
  Shape whole = *updates->shape();
  whole[axis] = written.size_of_whole();
  const Dim rest = whole[axis] - written.end();
  if (whole != data->shape() || !grid->starts_at_origin() || !written.is_fixed() || written.start.constant() < 0 ||
      rest.constant() < 0) {
    return declined("it does not write one fixed stretch of one axis");
  }
  Values parts{updates};
  if (written.start != 0) parts.insert(parts.begin(), cut_out(patch, {data, written.axis, 0, written.start}));
  if (rest != 0) parts.push_back(cut_out(patch, {data, written.axis, written.end(), rest}));
  return replace_with(node, patch.add("Concat", parts, {{"axis", written.axis}}), patch);
}

}  // namespace

Pass concat_chains() {
  return {.name = "concat-chains",
          .summary = "Merge consecutive Concats, and cancel them against Slices, Splits and Gathers",
          .after = {"slice-chains"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{
                {"merge-concats", {"Concat"}, merge_concats},
                {"join-adjacent-pieces", {"Concat"}, join_adjacent_pieces},
                {"join-covered-operands", {"Slice"}, with_offsets(join_covered_operands)},
                {"read-through-concat", {"Slice", "Split", "Gather"}, with_offsets(read_through_concat)}};
          }};
}

Pass concat_operands() {
  return {.name = "concat-operands",
          .summary = "Write a stretch of a tensor with a Concat, and do once what is done to each operand of one",
          .group = std::string(kCompactGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"concat-for-scatter", {"ScatterND"}, concat_for_scatter},
                                        {"stack-by-reshape", {"Concat"}, stack_by_reshape},
                                        {"move-signs-into-factor", {"Concat"}, move_signs_into_factor}};
          }};
}

}  // namespace regraft::passes
