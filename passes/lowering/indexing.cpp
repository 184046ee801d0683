// Ops that read parts of a tensor.
#include <algorithm>

#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

using enum ElementType;

Value* element(Builder& b, Value* list, int64_t index) { return b.cast(b.gather(list, 0, b.list({index})), I64); }

Value* split_sizes(Builder& b) {
  if (b.in(1)) return b.in(1);
  const auto count = std::ssize(b.node().outputs());
  Value* whole = b.gather(b.shape(b.in()), 0, b.list({b.integer("axis")}));
  Values sizes(count, b.op("Div", {b.op("Add", {whole, b.list({count - 1})}), b.list({count})}));
  sizes.back() = b.op("Sub", {whole, b.op("Mul", {sizes[0], b.list({count - 1})})});
  return b.concat(sizes);
}

Results split_by_sizes(Builder& b) {
  return b.in(1) ? Results() : b.again({b.in(), split_sizes(b)}, {}, {"num_outputs"});
}

Results split_by_slices(Builder& b) {
  Value* sizes = split_sizes(b);
  Value* end = b.list({0});
  Values parts;
  for (int64_t k = 0; k < std::ssize(b.node().outputs()); ++k) {
    Value* begin = std::exchange(end, b.op("Add", {end, element(b, sizes, k)}));
    parts.push_back(b.wants(k) ? b.slice(b.in(), b.integer("axis"), begin, end) : nullptr);
  }
  return parts;
}

Results lower_slice(Builder& b) {
  const auto count = known_count(b.in(1));
  require(count, "the number of its axes is unknown");
  const Ints axes = normalize_axes(b.in(3) ? b.ints(3, "axes") : axes_between(0, *count), rank_of(b.in()));
  Value* x = b.in();
  for (int64_t k = 0; k < std::ssize(axes); ++k) {
    Value* size = b.size(x, axes[k]);
    Value* step = b.in(4) ? element(b, b.in(4), k) : b.list({1});
    // Going backward, both ends stop one position earlier.
    Value* shift = b.op("Neg", {b.cast(b.op("Less", {step, b.list({0})}), I64)});
    const auto bound = [&](Value* given, Value* least) {
      Value* place = b.op("Max", {from_front(b, element(b, given, k), size), least});
      return b.reshape(b.op("Min", {place, b.op("Add", {size, shift})}), b.list({}));
    };
    Value* places = b.op("Range", {bound(b.in(1), b.list({0})), bound(b.in(2), shift), b.reshape(step, b.list({}))});
    x = b.gather(x, axes[k], places);
  }
  return x;
}

Results pad_every_axis(Builder& b) {
  if (!b.in(3)) return {};
  const int64_t rank = rank_of(b.in());
  const Ints axes = normalize_axes(b.ints(3, "axes"), rank);
  const auto count = std::ssize(axes);
  Ints sources(2 * rank, 2 * count);
  for (int64_t k = 0; k < count; ++k) {
    sources[axes[k]] = k;
    sources[rank + axes[k]] = count + k;
  }
  return b.again({b.in(), b.gather(b.concat({b.in(1), b.list({0})}), 0, b.list(sources)), b.in(2)});
}

// The position that each element of the padded axis repeats.
Value* padded_positions(Builder& b, Value* size, Value* before, Value* after) {
  Value* one = b.list({1});
  Value* last = b.op("Sub", {size, one});
  Value* places = b.op("Sub", {b.positions(b.op("Add", {size, b.op("Add", {before, after})})), before});
  if (b.text("mode") == "wrap") return b.op("Mod", {places, size});
  if (b.text("mode") == "edge") return b.op("Min", {b.op("Max", {places, b.list({0})}), last});
  if (b.text("mode") == "reflect") {
    Value* period = b.op("Max", {b.op("Add", {last, last}), one});
    return b.op("Sub", {last, b.op("Abs", {b.op("Sub", {b.op("Mod", {places, period}), last})})});
  }
  Value* is_outside = b.op("Or", {b.op("Less", {places, b.list({0})}), b.op("Greater", {places, last})});
  return b.op("Where", {is_outside, size, places});
}

Results pad_by_gathering(Builder& b) {
  if (b.in(3)) return {};
  Value* x = b.in();
  const int64_t rank = rank_of(x);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Value* before = element(b, b.in(1), axis);
    Value* after = element(b, b.in(1), rank + axis);
    if (known_int(before) == 0 && known_int(after) == 0) continue;
    if (b.text("mode") != "constant" && (known_int(before).value_or(-1) < 0 || known_int(after).value_or(-1) < 0)) {
      // What is cropped is not repeated.
      Value* zero = b.list({0});
      x = b.slice(x, axis, b.op("Neg", {b.op("Min", {before, zero})}), b.op("Add", {b.size(x, axis), after}));
      before = b.op("Max", {before, zero});
      after = b.op("Max", {after, zero});
    }
    Value* places = padded_positions(b, b.size(x, axis), before, after);
    if (b.text("mode") == "constant") {
      Value* fill = b.in(2) ? b.reshape(b.in(2), b.list({})) : b.like(x, 0);
      Value* layer = b.concat({b.sizes(x, 0, axis), b.list({1}), b.sizes(x, axis + 1, rank)});
      x = b.concat({x, b.op("Expand", {fill, layer})}, axis);
    }
    x = b.gather(x, axis, places);
  }
  return x;
}

Results lower_gather_elements(Builder& b) {
  Value* flat = merge_leading_axes(b, b.in(), rank_of(b.in()));
  return b.gather(flat, 0, flat_element_positions(b, b.in(), b.in(1), b.axis()));
}

Results lower_gather_nd(Builder& b) {
  const int64_t batch_rank = b.integer("batch_dims");
  Value* rows = merge_leading_axes(b, b.in(), batch_rank + fixed_size(b.in(1), -1));
  return b.gather(rows, 0, flat_tuple_positions(b, b.in(), b.in(1), batch_rank));
}

Results lower_one_hot(Builder& b) {
  const int64_t rank = rank_of(b.in()) + 1;
  const int64_t axis = normalize_axis(b.integer("axis"), rank);
  Value* depth = b.reshape(b.cast(b.in(1), I64), b.list({}));
  Value* chosen = b.unsqueeze(from_front(b, b.in(), depth), {axis});
  return b.gather(b.in(2), 0, b.cast(b.op("Equal", {chosen, b.positions(depth, axis, rank)}), I64));
}

Results lower_compress(Builder& b) {
  const bool has_axis = b.node().attributes().has("axis");
  Value* x = has_axis ? b.in() : merge_leading_axes(b, b.in(), rank_of(b.in()));
  const int64_t axis = has_axis ? b.axis() : 0;
  Value* places = b.op("NonZero", {b.slice(b.in(1), 0, b.list({0}), b.size(x, axis))});
  return b.gather(x, axis, b.op("Squeeze", {places, b.list({0})}));
}

}  // namespace

Value* from_front(Builder& b, Value* indices, Value* size) {
  indices = b.cast(indices, I64);
  Value* is_negative = b.cast(b.op("Less", {indices, b.scalar(0)}), I64);
  const bool never_is = is_negative->constant() && is_negative->constant()->splat() == 0;
  if (never_is) return indices;
  return b.op("Add", {indices, b.op("Mul", {is_negative, indices->rank() == 0 ? b.reshape(size, b.list({})) : size})});
}

Value* flat_element_positions(Builder& b, Value* data, Value* indices, int64_t axis) {
  const int64_t rank = rank_of(data);
  Value* flat = nullptr;
  for (int64_t k = 0; k < rank; ++k) {
    Value* along = k == axis ? from_front(b, indices, b.size(data, k)) : b.positions(b.size(indices, k), k, rank);
    flat = flat ? b.op("Add", {b.op("Mul", {flat, b.size(data, k)}), along}) : along;
  }
  return flat;
}

Value* flat_tuple_positions(Builder& b, Value* data, Value* indices, int64_t batch_rank) {
  const int64_t last = rank_of(indices) - 1;
  Value* flat = nullptr;
  for (int64_t k = 0; k < batch_rank + fixed_size(indices, last); ++k) {
    Value* size = b.reshape(b.size(data, k), b.list({}));
    Value* along = k < batch_rank ? b.positions(size, k, last)
                                  : from_front(b, b.gather(indices, last, b.scalar(k - batch_rank)), size);
    flat = flat ? b.op("Add", {b.op("Mul", {flat, size}), along}) : along;
  }
  require(flat, "its indices are empty tuples");
  return flat;
}

Table indexing_lowerings() {
  return {
      {"lower-split-count", {"Split"}, split_by_sizes},
      {"lower-split", {"Split"}, split_by_slices},
      {"lower-slice", {"Slice"}, lower_slice},
      {"lower-pad-axes", {"Pad"}, pad_every_axis},
      {"lower-pad", {"Pad"}, pad_by_gathering},
      {"lower-gather-elements", {"GatherElements"}, lower_gather_elements},
      {"lower-gather-nd", {"GatherND"}, lower_gather_nd},
      {"lower-one-hot", {"OneHot"}, lower_one_hot},
      {"lower-compress", {"Compress"}, lower_compress},
  };
}

}  // namespace regraft::passes::lowering
