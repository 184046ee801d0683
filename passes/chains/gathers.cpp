// Ops that rearrange axes of fixed size amount to one table of positions, and so to one Gather: a channel shuffle, a
// roll, repeated heads, shifted windows. The axes before and after them may have any size.
#include <ranges>

#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/indices.h"
#include "regraft/core/ops/structure/reshape.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/chains/family.h"
#include "regraft/passes/chains/pieces.h"
#include "regraft/passes/folding/growth.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

constexpr int64_t kMaxTable = 1 << 14;

// A Gather copies block by block, which for short blocks is slower than the other ops' own loops.
bool gathers_quickly(const Dim& block, const Value& result) {
  constexpr int64_t kShortestBlock = 16;
  constexpr int64_t kTiny = 256;
  return block.constant().value_or(kShortestBlock) >= kShortestBlock ||
         known_count(&result).value_or(kTiny + 1) <= kTiny;
}

// OpenVINO, which may be given an ONNX model too, moves a Gather that permutes channels into the weights of the
// convolutions after it, and gets that wrong for grouped ones. It does not look past these readers.
bool may_be_misfused(const Ints& table, int64_t axis, const Value& result) {
  const auto stops_it = [](const Use& use) {
    return !use.user() || is_one_of(*use.user(), {"Slice", "Split", "Gather", "Reshape", "MatMul"});
  };
  return axis == 1 && result.rank() > 2 && (*result.shape())[1] == std::ssize(table) && is_permutation(table) &&
         !is_identity(table) && !std::ranges::all_of(result.uses(), stops_it);
}

constexpr const char* kMisfused = "OpenVINO may fuse a permutation of channels wrongly";

Dim count_before(const Shape& shape, int64_t axis) { return product(std::span(shape).first(axis)); }
Dim count_from(const Shape& shape, int64_t axis) { return product(std::span(shape).subspan(axis)); }

std::optional<int64_t> fixed_ratio(const Dim& a, const Dim& b) {
  const auto ratio = floor_div(a, b).constant();
  return ratio > 0 && ratio <= kMaxTable && b * *ratio == a ? ratio : std::nullopt;
}

// One op, which sees its operand as [outer, size, inner] and picks positions along the middle.
struct Move {
  Dim outer;
  Dim inner;
  int64_t size = 1;
  // For each axis that the middle becomes, what each step along it adds to the position.
  std::vector<Ints> offsets;
  bool is_gather = false;

  Ints positions() const {
    Ints all{0};
    for (const Ints& axis : offsets) {
      Ints longer;
      for (const int64_t base : all) {
        for (const int64_t offset : axis) longer.push_back(base + offset);
      }
      all = std::move(longer);
    }
    return all;
  }
};

// `pick` gives the operand's axis that an axis of the result runs along, and its position there at each step.
template <class Pick>
std::optional<Move> move_between(const Shape& from, const Shape& to, const Ints& changed, Pick pick) {
  if (changed.empty()) return std::nullopt;
  const auto [first, last] = std::ranges::minmax(changed);
  const auto sizes = to_ints(std::span(from).subspan(first, last - first + 1));
  const auto lengths = to_ints(std::span(to).subspan(first, last - first + 1));
  constexpr Interval kCounts{1, kMaxTable};
  if (!sizes || !lengths || !kCounts.contains(element_count(*sizes)) || !kCounts.contains(element_count(*lengths))) {
    return std::nullopt;
  }
  Move move{count_before(from, first), count_from(from, last + 1), element_count(*sizes)};
  const Ints strides = strides_of(*sizes);
  for (int64_t axis = first; axis <= last; ++axis) {
    Ints& offsets = move.offsets.emplace_back();
    for (int64_t step = 0; step < (*lengths)[axis - first]; ++step) {
      const auto [source, position] = pick(axis, step);
      offsets.push_back(position * strides[source - first]);
    }
  }
  return move;
}

template <class Predicate>
Ints axes_where(size_t rank, Predicate holds) {
  Ints axes = identity_permutation(rank);
  std::erase_if(axes, std::not_fn(holds));
  return axes;
}

std::optional<Move> move_of_gather(const Node& node, const Shape& from) {
  const Tensor* indices = node.operand(1)->constant();
  const int64_t axis = axis_of(node);
  if (!indices || indices->count() > kMaxTable) return std::nullopt;
  const Ints positions = indices->to_ints();
  Shape to = from;
  to[axis] = indices->count();
  auto move = move_between(from, to, {axis}, [&](int64_t, int64_t step) {
    return std::pair(axis, ops::normalize_index(positions[step], *from[axis].constant()));
  });
  if (move) move->is_gather = true;
  return move;
}

std::optional<Move> move_of_slice(const Node& node, const Shape& from, const Shape& to) {
  const auto cuts = slice_axes(node);
  if (!cuts) return std::nullopt;
  Ints changed;
  for (const SliceAxis& cut : *cuts) {
    if (!cut.start.constant()) return std::nullopt;
    changed.push_back(cut.axis);
  }
  return move_between(from, to, changed, [&](int64_t axis, int64_t step) {
    const auto cut = std::ranges::find(*cuts, axis, &SliceAxis::axis);
    return std::pair(axis, cut == cuts->end() ? step : *cut->start.constant() + step * cut->step);
  });
}

std::optional<Move> move_of(const Node& node) {
  Shape from = *node.operand(0)->shape();
  const Shape& to = *node.output()->shape();
  if (node.is("Gather")) return move_of_gather(node, from);
  if (node.is("Slice")) return move_of_slice(node, from, to);
  if (const auto perm = node.is("Transpose") ? permutation_of(node) : std::nullopt) {
    return move_between(from, to, axes_where(to.size(), [&](int64_t axis) { return (*perm)[axis] != axis; }),
                        [&](int64_t axis, int64_t step) { return std::pair((*perm)[axis], step); });
  }
  if (!node.is("Expand") && !node.is("Tile")) return std::nullopt;
  from.insert(from.begin(), to.size() - from.size(), 1);
  return move_between(from, to, axes_where(to.size(), [&](int64_t axis) { return from[axis] != to[axis]; }),
                      [&](int64_t axis, int64_t step) { return std::pair(axis, step % *from[axis].constant()); });
}

// The axes that every move leaves alone, at the front and at the back.
struct Frame {
  Shape front;
  Shape back;
  // Of the middle, in the source.
  int64_t size = 0;

  Shape around(std::span<const Dim> middle) const {
    Shape shape = front;
    shape.append_range(middle);
    shape.append_range(back);
    return shape;
  }

  // Nothing unless the shape has this front and back, and fixed sizes between them.
  std::optional<Ints> middle_of(const Shape& shape) const {
    if (shape.size() < front.size() + back.size()) return std::nullopt;
    const auto middle = std::span(shape).subspan(front.size(), shape.size() - front.size() - back.size());
    return around(middle) == shape ? to_ints(middle) : std::nullopt;
  }

  int nodes_needed(const Shape& from, const Shape& to) const { return 1 + (around({{size}}) != from) + !middle_of(to); }
};

// The frames that line up with this shape, and hold all the moves.
std::vector<Frame> frames_of(const Shape& shape, const Shape& source, std::span<const Move> moves) {
  const auto divides = [&](const Dim& count, Dim Move::* side) {
    return std::ranges::all_of(moves, [&](const Move& move) { return fixed_ratio(move.*side, count).has_value(); });
  };
  const Ints firsts =
      axes_where(shape.size() + 1, [&](int64_t k) { return divides(count_before(shape, k), &Move::outer); });
  const Ints ends =
      axes_where(shape.size() + 1, [&](int64_t k) { return divides(count_from(shape, k), &Move::inner); });
  std::vector<Frame> frames;
  for (const int64_t first : std::views::reverse(firsts)) {
    for (const int64_t end : ends) {
      if (end < first) continue;
      Frame frame{{shape.begin(), shape.begin() + first}, {shape.begin() + end, shape.end()}};
      frame.size = fixed_ratio(product(source), product(frame.around({}))).value_or(0);
      if (frame.size > 0) frames.push_back(std::move(frame));
    }
  }
  return frames;
}

// Empty if it grows too long.
Ints table_of(const Frame& frame, std::span<const Move> moves) {
  Ints table = identity_permutation(frame.size);
  for (const Move& move : moves) {
    const int64_t rows = *fixed_ratio(move.outer, product(frame.front));
    const int64_t run = *fixed_ratio(move.inner, product(frame.back));
    const Ints positions = move.positions();
    if (rows * move.size * run != std::ssize(table) || rows * std::ssize(positions) * run > kMaxTable) return {};
    Ints next;
    for (int64_t row = 0; row < rows; ++row) {
      for (const int64_t position : positions)
        next.append_range(std::span(table).subspan((row * move.size + position) * run, run));
    }
    table = std::move(next);
  }
  return table;
}

bool follows_reshaped_transpose(const Value& value) {
  const Node* transpose = value.has_one_use() ? value.produced_by("Transpose") : nullptr;
  return transpose && transpose->operand(0)->has_one_use() && transpose->operand(0)->produced_by("Reshape");
}

class GatherWriter {
 public:
  explicit GatherWriter(std::optional<size_t> limit) : limit_(limit) {}

 protected:
  // A table counts as a fold does, since it makes the model larger.
  bool can_store(const Ints& table, const Graph& graph) {
    constexpr size_t kFree = 128;
    const size_t bytes = table.size() * sizeof(int64_t);
    if (bytes > kFree && !limit_) limit_ = default_fold_limit(graph);
    return !table.empty() && (bytes <= kFree || bytes <= *limit_);
  }

 private:
  std::optional<size_t> limit_;
};

class GatherForChain : GatherWriter {
 public:
  using GatherWriter::GatherWriter;

  Outcome operator()(Node& last, Patch& patch) {
    constexpr int kMaxLength = 8;
    if (!last.output()->shape() || last.output()->facts.contents || !is_link(last.operand(0))) return declined();
    std::vector<Move> moves;
    Outcome outcome;
    const Node* first = &last;
    for (int length = 1; length <= kMaxLength && first->operand(0)->shape(); ++length) {
      if (!only_reshapes(*first)) {
        auto move = move_of(*first);
        if (!move) break;
        moves.insert(moves.begin(), std::move(*move));
      }
      if (length > 1 && !moves.empty()) outcome = rewrite(first->operand(0), last, moves, length, patch);
      if (outcome.is_applied() || !is_link(first->operand(0))) break;
      first = first->operand(0)->producer();
    }
    return outcome;
  }

  static std::vector<Name> links() {
    return {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Gather", "Slice", "Expand", "Tile"};
  }

 private:
  static bool is_link(const Value* value) {
    static const std::vector<Name> ops = links();
    return value->has_one_use() && value->producer() && value->shape() &&
           std::ranges::contains(ops, value->producer()->op());
  }

  Outcome rewrite(Value* source, Node& last, std::span<const Move> moves, int length, Patch& patch) {
    const Shape& from = *source->shape();
    const Shape& to = *last.output()->shape();
    std::vector<Frame> frames = frames_of(from, from, moves);
    frames.append_range(frames_of(to, from, moves));
    // The Gather's own reshape joins one that stands before a Transpose.
    const bool gets_free_reshape = follows_reshaped_transpose(*source) && std::ranges::none_of(moves, &Move::is_gather);
    std::erase_if(frames, [&](const Frame& frame) {
      const auto middle = gets_free_reshape ? frame.middle_of(from) : std::nullopt;
      const bool only_squeezes = middle && middle->size() > 1 && std::ranges::contains(*middle, frame.size);
      return frame.nodes_needed(from, to) - only_squeezes >= length;
    });
    if (frames.empty()) return declined("a Gather would save no node");
    const Frame& frame = *std::ranges::min_element(
        frames, {}, [&](const Frame& one) { return std::pair(one.nodes_needed(from, to), one.size); });
    const Dim block = product(frame.back);
    const Ints table = table_of(frame, moves);
    const auto is_as_slow = [&](const Move& move) { return move.is_gather && move.inner == block; };
    if (table.size() != 1 && !gathers_quickly(block, *last.output()) && std::ranges::none_of(moves, is_as_slow)) {
      return declined("a Gather of such short blocks is slower");
    }
    if (may_be_misfused(table, std::ssize(frame.front), *last.output())) return declined(kMisfused);
    if (!can_store(table, last.graph())) return declined("the table of positions would be too large");

    Value* result = source;
    if (std::ssize(table) != frame.size || !is_identity(table)) {
      result = reshape_statically(patch, source, frame.around({{frame.size}}));
      if (!result) return declined("no constant target gives the shape for every size");
      Value* indices = patch.constant(Tensor::of(frame.middle_of(to).value_or(Ints{std::ssize(table)}), table));
      result = patch.add("Gather", {result, indices}, {{"axis", std::ssize(frame.front)}});
    }
    result = reshape_statically(patch, result, to);
    return result ? replace_with(last, result, patch) : declined("no constant target gives the shape for every size");
  }
};

//   Concat(Slice(x, 3:), Slice(x, :3))   =>   Gather(x, [3, ..., 0, 1, 2])
class GatherForPieces : GatherWriter {
 public:
  using GatherWriter::GatherWriter;

  Outcome operator()(Node& node, Patch& patch) {
    const auto first = node.output()->facts.contents ? std::nullopt : piece_of(*node.operand(0));
    if (!first || first->axis != axis_of(node)) return declined();
    if (!gathers_quickly(count_from(*first->whole->shape(), first->axis + 1), *node.output())) {
      return declined("a Gather of such short blocks is slower");
    }
    Ints table;
    for (const Value* part : node.operands()) {
      const auto piece = piece_of(*part);
      if (!piece || piece->whole != first->whole || piece->axis != first->axis || !piece->is_fixed()) return declined();
      const auto is_private = [&](const Value* output) { return is_read_only_by(*output, node); };
      if (!std::ranges::all_of(part->producer()->outputs(), is_private)) return declined("a piece has other readers");
      if (!piece->keeps_axis || std::ssize(table) + *piece->length.constant() > kMaxTable) return declined();
      table.append_range(std::views::iota(*piece->start.constant(), *piece->end().constant()));
    }
    if (may_be_misfused(table, first->axis, *node.output())) return declined(kMisfused);
    if (!can_store(table, node.graph())) return declined("the table of positions would be too large");
    return replace_with(node, patch.add("Gather", {first->whole, patch.list(table)}, {{"axis", first->axis}}), patch);
  }
};

// The Squeeze fails unless the Slice found its element, whatever the size of the axis.
Outcome gather_for_squeezed_slice(Node& node, Patch& patch) {
  const Node* slice = node.operand(0)->produced_by("Slice");
  const auto cuts = slice && slice->output()->has_one_use() ? slice_axes(*slice) : std::nullopt;
  if (!cuts || cuts->size() != 1 || cuts->front().step != 1 || squeezed_axes(node) != Ints{cuts->front().axis})
    return declined();
  const auto start = known_int(slice->operand(1));
  const Dim end = known_dim(slice->operand(2));
  if (!start || (start == -1 ? !provably_less_equal(range_of(ElementType::I32).max, end) : end != Dim(*start) + 1)) {
    return declined("the position depends on the size");
  }
  Value* index = patch.constant(Tensor::scalar(*start));
  return replace_with(node, patch.add("Gather", {slice->operand(0), index}, {{"axis", cuts->front().axis}}), patch);
}

// Indices of any shape give that shape to the result.
Outcome unsqueeze_indices(Node& node, Patch& patch) {
  const Node* gather = node.operand(0)->produced_by("Gather");
  const Tensor* indices = gather ? gather->operand(1)->constant() : nullptr;
  const auto axes = indices && gather->output()->has_one_use() ? squeezed_axes(node) : std::nullopt;
  if (!axes) return declined();
  Ints shape = indices->shape();
  for (const int64_t axis : *axes) {
    const int64_t place = axis - axis_of(*gather);
    if (place < 0 || place > std::ssize(shape)) return declined("a new axis is not beside the gathered ones");
    shape.insert(shape.begin() + place, 1);
  }
  Value* reshaped = patch.constant(indices->reshaped(shape));
  return replace_with(node, patch.add("Gather", {gather->operand(0), reshaped}, gather->attributes()), patch);
}

// As many nodes, and one copy fewer.
Outcome gather_each_half(Node& node, Patch& patch) {
  const Node* gather = node.operand(0)->produced_by("Gather");
  const Tensor* indices = gather && node.outputs().size() == 2 ? gather->operand(1)->constant() : nullptr;
  if (!indices || indices->rank() != 1 || !gather->output()->has_one_use()) return declined();
  if (axis_of(*gather) != axis_of(node)) return declined("it splits another axis");
  const Ints positions = indices->to_ints();
  for (Value* half : node.outputs()) {
    const auto piece = piece_of(*half);
    if (!piece || !piece->is_fixed()) return declined("the sizes are not constants");
    const Ints own(positions.begin() + *piece->start.constant(), positions.begin() + *piece->end().constant());
    patch.replace(half, patch.add("Gather", {gather->operand(0), patch.list(own)}, gather->attributes()));
  }
  return applied();
}

}  // namespace

Pass gather_chains() {
  return {.name = "gather-chains",
          .summary = "Rearrange axes of fixed size with one Gather",
          .group = std::string(kCompactGroup),
          .rewrites = [](const PassOptions& options) {
            return std::vector<Rewrite>{
                {"gather-for-chain", GatherForChain::links(), GatherForChain(options.fold_limit)},
                {"gather-for-pieces", {"Concat"}, GatherForPieces(options.fold_limit)},
                {"gather-for-squeezed-slice", {"Squeeze"}, gather_for_squeezed_slice},
                {"unsqueeze-indices", {"Unsqueeze"}, unsqueeze_indices},
                {"gather-each-half", {"Split"}, gather_each_half}};
          }};
}

}  // namespace regraft::passes
