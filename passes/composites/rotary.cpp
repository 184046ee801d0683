// RotaryEmbedding turns pairs (a, b) of a head's features into (a cos - b sin, b cos + a sin). It is spelt as
//
//   join(a * cos - b * sin, b * cos + a * sin)      or      x * cos + join(-b, a) * sin
//
// where a and b are the halves of x, or its even and odd features. The search starts at the Concat that joins.
#include <algorithm>

#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"
#include "regraft/passes/composites/family.h"
#include "regraft/passes/composites/making.h"
#include "regraft/passes/composites/repeats.h"
#include "regraft/passes/composites/terms.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

int64_t width_of(const Value* value) { return value->rank() >= 1 ? value->shape()->back().constant().value_or(0) : 0; }

bool is_on_last_axis(const Node& node) {
  const auto rank = node.operand(0)->rank();
  return rank && normalize_axis(node.attribute<int64_t>("axis"), *rank) + 1 == static_cast<int64_t>(*rank);
}

// Whether `longer` has the shape of `shorter`, with a last axis of size 1 added.
bool adds_unit_axis(const Value* longer, const Value* shorter) {
  return width_of(longer) == 1 && shorter->shape() == Shape(longer->shape()->begin(), longer->shape()->end() - 1);
}

// Whether `pairs` has the shape of `flat`, with its last axis cut into twos.
bool is_in_pairs(const Value* pairs, const Value* flat) {
  if (width_of(pairs) != 2 || width_of(flat) == 0 || pairs->rank() != *flat->rank() + 1) return false;
  return pairs->shape()->end()[-2] * 2 == width_of(flat) &&
         std::equal(flat->shape()->begin(), flat->shape()->end() - 1, pairs->shape()->begin());
}

// Features start, start + step, ... of `whole`, along its last axis.
struct Features {
  Value* whole = nullptr;
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;

  bool operator==(const Features&) const = default;
};

// One step back: a Slice, a Split or a Gather on the last axis.
std::optional<Features> cut_that_gives(const Value* value) {
  const Node* node = value->producer();
  if (!node || node->operand_count() == 0 || !node->operand(0) || width_of(node->operand(0)) == 0) return std::nullopt;
  Value* whole = node->operand(0);
  if (node->is("Slice")) {
    const auto axes = slice_axes(*node);
    if (!axes || axes->size() != 1 || (*axes)[0].axis + 1 != std::ssize(*whole->shape())) return std::nullopt;
    const auto start = (*axes)[0].start.constant();
    return start ? std::optional(Features{whole, *start, width_of(value), (*axes)[0].step}) : std::nullopt;
  }
  if (node->is("Gather") && is_on_last_axis(*node) && node->operand(1)->rank() == 0) {
    return known_int(node->operand(1)).transform([&](int64_t index) {
      return Features{whole, normalize_axis(index, width_of(whole)), 1};
    });
  }
  if (!node->is("Split") || !is_on_last_axis(*node)) return std::nullopt;
  Features part{whole, 0, width_of(value)};
  for (size_t k = 0; node->output(k) != value; ++k) {
    if (width_of(node->output(k)) == 0) return std::nullopt;
    part.start += width_of(node->output(k));
  }
  return part;
}

Features features_of(Value* value) {
  const Node* node = value->producer();
  const bool is_squeezed = node && only_reshapes(*node) && adds_unit_axis(node->operand(0), value);
  auto cut = cut_that_gives(is_squeezed ? node->operand(0) : value);
  if (cut && (is_squeezed || node->is("Gather"))) {
    const Node* pairing = cut->whole->produced_by("Reshape");
    Value* flat = pairing && is_in_pairs(cut->whole, pairing->operand(0)) ? pairing->operand(0) : nullptr;
    cut = flat ? std::optional(Features{flat, cut->start, width_of(flat) / 2, 2}) : std::nullopt;
  }
  if (!cut) return {value, 0, width_of(value)};
  const Features outer = features_of(cut->whole);
  return {outer.whole, outer.start + cut->start * outer.step, cut->count, cut->step * outer.step};
}

// The features that `a` and `b` pair up, if they do.
std::optional<Features> paired(Value* a, Value* b, Pairing pairing) {
  const Features first = features_of(a);
  const int64_t step = pairing == Pairing::Halves ? 1 : 2;
  const Features second{first.whole, first.start + (pairing == Pairing::Halves ? first.count : 1), first.count, step};
  if (first.count == 0 || first.step != step || features_of(b) != second) return std::nullopt;
  return Features{first.whole, first.start, 2 * first.count};
}

struct Join {
  Value* first = nullptr;
  Value* second = nullptr;
  Pairing pairing = Pairing::Halves;
  Value* result = nullptr;
};

// Neighbours are stacked on a new last axis, which is then flattened.
Join as_join(const Node& concat) {
  const Node* flattening = only_reader(*concat.output());
  if (!flattening || !only_reshapes(*flattening) || !is_in_pairs(concat.output(), flattening->output())) {
    return {concat.operand(0), concat.operand(1), Pairing::Halves, concat.output()};
  }
  const auto unstacked = [](const Value* part) {
    const Node* node = part->producer();
    return node && only_reshapes(*node) && adds_unit_axis(part, node->operand(0)) ? node->operand(0) : nullptr;
  };
  return {unstacked(concat.operand(0)), unstacked(concat.operand(1)), Pairing::Neighbours, flattening->output()};
}

struct Rotation {
  Features x;
  Pairing pairing;
  // With one angle for each pair, or for each feature.
  Value* cos;
  Value* sin;
  Value* result;
};

std::optional<Rotation> as_swap_and_sum(const Join& join) {
  const auto negated = as_multiple(join.first);
  const Node* with_sin = only_reader(*join.result);
  if (!negated || negated->factor != -1 || !with_sin || !with_sin->is("Mul")) return std::nullopt;
  const auto x = paired(join.second, negated->value, join.pairing);
  const Node* sum = only_reader(*with_sin->output());
  if (!x || !sum || !sum->is("Add")) return std::nullopt;
  const Node* with_cos = other_operand(*sum, with_sin->output())->produced_by("Mul");
  for (size_t k = 0; with_cos && k < 2; ++k) {
    if (features_of(with_cos->operand(k)) != *x) continue;
    return Rotation{*x, join.pairing, with_cos->operand(1 - k), other_operand(*with_sin, join.result), sum->output()};
  }
  return std::nullopt;
}

bool multiplies(const Value* value, const Value* a, const Value* b) {
  const Node* product = value->produced_by("Mul");
  return product && std::ranges::is_permutation(product->operands(), std::array{a, b});
}

std::optional<Rotation> as_two_sums(const Join& join) {
  const Node* real = join.first->produced_by("Sub");
  const Node* imaginary = join.second->produced_by("Add");
  const Node* left = real && imaginary ? real->operand(0)->produced_by("Mul") : nullptr;
  const Node* right = left ? real->operand(1)->produced_by("Mul") : nullptr;
  for (size_t order = 0; right && order < 8; ++order) {
    const auto [a, cos] = std::pair(left->operand(order & 1), left->operand(~order & 1));
    const auto [b, sin] = std::pair(right->operand(order >> 1 & 1), right->operand(~order >> 1 & 1));
    if (!multiplies(imaginary->operand(order >> 2), b, cos) ||
        !multiplies(imaginary->operand(~order >> 2 & 1), a, sin)) {
      continue;
    }
    if (const auto x = paired(a, b, join.pairing)) return Rotation{*x, join.pairing, cos, sin, join.result};
  }
  return std::nullopt;
}

// Takes in the features that follow the rotated ones and are put back behind them. Gives how many features that makes.
int64_t take_unrotated(Rotation& rotation, const Node& joining) {
  const bool is_flat = joining.operand_count() == 3;
  const Node* concat = is_flat ? &joining : only_reader(*rotation.result);
  const Features& x = rotation.x;
  if (!concat || !concat->is("Concat") || !is_on_last_axis(*concat)) return x.count;
  if (!is_flat && (concat->operand_count() != 2 || concat->operand(0) != rotation.result)) return x.count;
  const Features rest = features_of(concat->operands().back());
  if (rest != Features{x.whole, x.start + x.count, rest.count} || rest.count % 2 != 0) return x.count;
  rotation.result = concat->output();
  return x.count + rest.count;
}

// The size of the axis of x, counted from the end, in a table that is broadcast to it.
Dim size_from_end(const Value* table, size_t back) { return table->rank() < back ? 1 : table->shape()->end()[-back]; }

// The table as [batch, length, pairs]. ONNX Runtime does not broadcast it.
Value* angles(Patch& patch, Value* table, const Rotation& rotation, std::optional<int64_t> head_axis) {
  Value* x = rotation.x.whole;
  const int64_t pairs = rotation.x.count / 2;
  if (width_of(table) == 2 * pairs) {
    const int64_t step = rotation.pairing == Pairing::Halves ? 1 : 2;
    table =
        patch.add("Slice", {table, patch.list({0}), patch.list({pairs * step}), patch.list({-1}), patch.list({step})});
  }
  table = with_rank(patch, table, *x->rank());
  if (head_axis) table = patch.add("Squeeze", {table, patch.list({*head_axis})});
  std::vector<Extent> shape{{x, 0}, {x, head_axis == 1 ? 2 : 1}, pairs};
  if (std::ranges::equal(*table->shape(), shape, {}, {}, &Extent::size)) return table;
  return patch.add("Expand", {table, shape_from(patch, x->graph(), shape)});
}

bool swaps_heads(const Value* value) {
  const Node* node = value->produced_by("Transpose");
  return node && permutation_of(*node) == Ints{0, 2, 1, 3};
}

Value* make_rotary(Patch& patch, const Rotation& rotation, int64_t width, std::optional<int64_t> head_axis) {
  Value* x = rotation.x.whole;
  const int64_t heads = head_axis ? *(*x->shape())[*head_axis].constant() : 1;
  // The 3-D form reads the heads where they were before they were transposed, and Attention can read them there too.
  const bool untransposed = head_axis == 1 && (heads == 1 || swaps_heads(x));
  if (untransposed) x = transpose(patch, x, {0, 2, 1, 3});
  if (width != width_of(x)) {
    x = patch.add("Slice",
                  {x, patch.list({rotation.x.start}), patch.list({rotation.x.start + width}), patch.list({-1})});
  }
  Attributes attributes{{"interleaved", static_cast<int64_t>(rotation.pairing == Pairing::Neighbours)}};
  if (width != rotation.x.count) attributes.set("rotary_embedding_dim", rotation.x.count);
  const bool is_flattened = untransposed || head_axis == 2;
  if (is_flattened) x = patch.add("Reshape", {x, patch.list({0, 0, heads * width})});
  if (x->rank() == 3) attributes.set("num_heads", heads);
  Value* y =
      patch.add("RotaryEmbedding",
                {x, angles(patch, rotation.cos, rotation, head_axis), angles(patch, rotation.sin, rotation, head_axis)},
                attributes);
  if (is_flattened) y = patch.add("Reshape", {y, patch.list({0, 0, heads, width})});
  return untransposed ? transpose(patch, y, {0, 2, 1, 3}) : y;
}

bool is_head_axis(const Rotation& rotation, int64_t axis) {
  return (*rotation.x.whole->shape())[axis].constant() > 0 && size_from_end(rotation.cos, 4 - axis) == 1 &&
         size_from_end(rotation.sin, 4 - axis) == 1;
}

Outcome fuse_rotary(Node& concat, Patch& patch) {
  const size_t count = concat.operand_count();
  if (!is_float(concat.output()->element_type()) || count < 2 || count > 3 || !is_on_last_axis(concat))
    return declined();
  const Join join = as_join(concat);
  if (!join.first || !join.second) return declined();
  auto rotation = as_two_sums(join);
  if (!rotation && count == 2) rotation = as_swap_and_sum(join);
  if (!rotation) return declined();

  const Value* x = rotation->x.whole;
  if (x->rank() != 3 && x->rank() != 4) return declined("what it rotates has neither rank 3 nor rank 4");
  for (const Value* table : {rotation->cos, rotation->sin}) {
    if (table->rank() < 1 || table->rank() > x->rank()) return declined("the angles may be wider than what it rotates");
    for (size_t back = 2; back <= *x->rank(); ++back) {
      const Dim size = size_from_end(table, back);
      if (size != 1 && size != x->shape()->end()[-back])
        return declined("the angles may be wider than what it rotates");
    }
    const bool is_per_feature = rotation->result != join.result;
    if (width_of(table) != rotation->x.count / (is_per_feature ? 1 : 2) ||
        (is_per_feature && !has_equal_pairs(table, std::ssize(*table->shape()) - 1, join.pairing))) {
      return declined("the two features of a pair may have different angles");
    }
  }
  std::optional<int64_t> head_axis;
  if (x->rank() == 4) {
    head_axis = is_head_axis(*rotation, 1) ? 1 : 2;
    if (!is_head_axis(*rotation, *head_axis)) return declined("the heads may have different angles");
  }
  const int64_t width = take_unrotated(*rotation, concat);
  if (width != width_of(rotation->result)) return declined("other features are joined to it");
  patch.replace(rotation->result, make_rotary(patch, *rotation, width, head_axis));
  return applied();
}

}  // namespace

Pass rotary_embeddings() {
  return {.name = "rotary-embeddings",
          .summary = "Fuse rotations of pairs of features into RotaryEmbedding",
          .group = std::string(kCompositesGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector{fusion_into("RotaryEmbedding", "fuse-rotary-embedding", {"Concat"}, fuse_rotary)};
          }};
}

}  // namespace regraft::passes
