#include <algorithm>

#include "regraft/io/openvino/ops/table.h"

// Ops that move elements between axes, or along one.
namespace regraft::openvino {
namespace {

// The block sizes of SpaceToBatch or BatchToSpace, for the axes after the batch.
Ints blocks_of(const Builder& b) {
  Ints blocks = fixed_ints(b.in(1));
  require(std::ssize(blocks) == rank_of(b.in(0)) && blocks.size() > 1 && blocks[0] == 1 && std::ranges::min(blocks) > 0,
          "its block shape does not fit");
  blocks.erase(blocks.begin());
  return blocks;
}

// Takes [N, D1, B1, D2, B2...] to [B1, B2..., N, D1, D2...].
Ints blocks_first(int64_t count) {
  Ints order;
  for (int64_t k = 0; k < count; ++k) order.push_back(2 + 2 * k);
  order.push_back(0);
  for (int64_t k = 0; k < count; ++k) order.push_back(1 + 2 * k);
  return order;
}

Results read_space_to_batch(Builder& b) {
  b.prefer_layer();
  const Ints blocks = blocks_of(b);
  Value* x = b.op("Pad", {b.in(0), b.concat({b.as_list(b.in(2)), b.as_list(b.in(3))})});
  Values split{b.size(x, 0)};
  Values merged{b.mul(split[0], b.scalar(element_count(blocks)))};
  for (int64_t k = 0; k < std::ssize(blocks); ++k) {
    merged.push_back(b.div(b.size(x, k + 1), b.scalar(blocks[k])));
    split.append_range(Values{merged.back(), b.list({blocks[k]})});
  }
  return b.reshape(b.transpose(b.reshape(x, b.concat(split)), blocks_first(std::ssize(blocks))), b.concat(merged));
}

Results read_batch_to_space(Builder& b) {
  b.prefer_layer();
  Value* x = b.in(0);
  const Ints blocks = blocks_of(b);
  Value* batch = b.div(b.size(x, 0), b.scalar(element_count(blocks)));
  Value* rest = b.sizes(x, counting(1, rank_of(x)));
  Value* shape = b.concat({batch, b.mul(rest, b.list(blocks))});
  x = b.transpose(b.reshape(x, b.concat({b.list(blocks), batch, rest})), inverse(blocks_first(std::ssize(blocks))));
  return b.op("Slice", {b.reshape(x, shape), b.as_list(b.in(2)), b.sub(shape, b.as_list(b.in(3)))});
}

Results read_blocks(Builder& b) {
  require(rank_of(b.in(0)) == 4, "its rank is not 4");
  return one_to_one(b);
}

Results read_shuffle_channels(Builder& b) {
  b.prefer_layer();
  Value* x = b.in(0);
  const int64_t axis = b.integer("axis", 1);
  Value* order = b.reshape(b.indices_below(b.size(x, axis)), Ints{b.integer("group", 1), -1});
  return b.pick(x, axis, b.reshape(b.transpose(order, {1, 0}), Ints{-1}));
}

Results read_roll(Builder& b) {
  b.prefer_layer();
  Value* x = b.in(0);
  const Ints axes = fixed_ints(b.in(2));
  Value* shifts = b.as_list(b.in(1));
  for (int64_t k = 0; k < std::ssize(axes); ++k) {
    Value* shift = known_count(shifts) == 1 ? shifts : b.pick(shifts, 0, b.list({k}));
    Value* length = b.op("Max", {b.size(x, axes[k]), b.scalar(1)});
    Value* cut = b.sub(length, b.op("Mod", {shift, length}));
    Value* axis = b.list({axes[k]});
    x = b.concat({b.op("Slice", {x, cut, b.list({kToEnd}), axis}), b.op("Slice", {x, b.list({0}), cut, axis})},
                 axes[k]);
  }
  return x;
}

Results read_reverse(Builder& b) {
  const Ints listed = fixed_ints(b.in(1));
  if (b.word("mode", "index") == "index") return b.reversed(b.in(0), listed);
  Ints axes = counting(0, std::ssize(listed));
  std::erase_if(axes, [&](int64_t axis) { return listed[axis] == 0; });
  return b.reversed(b.in(0), axes);
}

// The op takes its batch and its time from the first two axes.
Results read_reverse_sequence(Builder& b) {
  Value* x = b.in(0);
  Ints order = normalize_axes(Ints{b.integer("batch_axis", 0), b.integer("seq_axis", 1)}, rank_of(x));
  if (order[0] + order[1] == 1) {
    return b.op("ReverseSequence", {x, b.wide(b.in(1))}, {{"batch_axis", order[0]}, {"time_axis", order[1]}});
  }
  b.prefer_layer();
  for (const int64_t axis : counting(0, rank_of(x))) {
    if (axis != order[0] && axis != order[1]) order.push_back(axis);
  }
  Value* y = b.op("ReverseSequence", {b.transpose(x, order), b.wide(b.in(1))}, {{"batch_axis", 0}, {"time_axis", 1}});
  return b.transpose(y, inverse(order));
}

}  // namespace

void add_rearranging(Table& table) {
  const Setting block{"blocksize", "block_size", Setting::Integer, "1"};
  table.append_range(Table{
      {"DepthToSpace",
       "DepthToSpace",
       1,
       {block, {"mode", "mode", Setting::Choice, {}, {{"DCR", "blocks_first"}, {"CRD", "depth_first"}}}},
       {},
       read_blocks,
       {},
       "ranks other than 4"},
      {"SpaceToDepth",
       "SpaceToDepth",
       1,
       {block, {"", "mode", Setting::Choice, {}, {{"", "blocks_first"}}}},
       {},
       read_blocks,
       {},
       "ranks other than 4; depth_first"},
      {"ReverseSequence",
       "ReverseSequence",
       1,
       {{"batch_axis", "batch_axis"}, {"time_axis", "seq_axis"}},
       {},
       read_reverse_sequence},
      read("SpaceToBatch", "Pad, Reshape, Transpose", read_space_to_batch),
      read("BatchToSpace", "Reshape, Transpose, Slice", read_batch_to_space),
      read("ShuffleChannels", "Gather", read_shuffle_channels),
      read("Roll", "Slice, Concat", read_roll),
      read("Reverse", "Slice", read_reverse),
  });
}

}  // namespace regraft::openvino
