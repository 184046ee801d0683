#include <algorithm>

#include "regraft/io/openvino/ops/table.h"

// Convolutions and pools.
namespace regraft::openvino {
namespace {

using enum ElementType;

// How a window moves, whichever vocabulary said so.
struct Sliding {
  Ints kernel, strides, dilations, begins, ends;
  // "explicit", "same_upper" or "same_lower".
  std::string padding;

  Sliding(const Builder& b, Ints sizes, bool has_dilations = true) : kernel(std::move(sizes)) {
    const int64_t rank = std::ssize(kernel);
    strides = b.ints("strides", rank, 1);
    dilations = has_dilations ? b.ints("dilations", rank, 1) : Ints(rank, 1);
    padding = b.word("auto_pad", "explicit");
    begins = ends = Ints(rank);
    if (padding == "explicit" || padding == "notset") read_pads(b);
    if (padding == "auto") padding = "same_upper";
    if (!padding.starts_with("same")) padding = "explicit";
    constexpr int64_t kLargest = 1 << 30;
    for (const Ints* list : {&kernel, &strides, &dilations}) {
      require(rank > 0 && std::ranges::min(*list) > 0 && std::ranges::max(*list) < kLargest, "its window is malformed");
    }
  }

  void read_pads(const Builder& b) {
    const int64_t rank = std::ssize(kernel);
    if (is_layer(b.node())) {
      begins = b.ints("pads_begin", rank, 0);
      ends = b.ints("pads_end", rank, 0);
    } else {
      const Ints pads = b.ints("pads", 2 * rank, 0);
      begins.assign(pads.begin(), pads.begin() + rank);
      ends.assign(pads.begin() + rank, pads.end());
    }
  }

  bool is_dilated() const { return !all_are(dilations, 1); }
  bool pads_to_same() const { return padding != "explicit"; }
  int64_t reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

  void spread(size_t axis, int64_t total, bool more_at_end) {
    begins[axis] = more_at_end ? total / 2 : total - total / 2;
    ends[axis] = total - begins[axis];
  }

  // ONNX Runtime cannot pad a dilated window by itself.
  void work_out_padding(const Value* x) {
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      const int64_t rest = strides[axis] == 1 ? 0 : fixed_dim(x, axis + 2) % strides[axis];
      spread(axis, std::max<int64_t>(reach(axis) - (rest == 0 ? strides[axis] : rest), 0), padding == "same_upper");
    }
    padding = "explicit";
  }

  Attributes for_layer(bool has_dilations = true) const {
    Attributes attributes{{"strides", strides}, {"pads_begin", begins}, {"pads_end", ends}, {"auto_pad", padding}};
    if (has_dilations) attributes.set("dilations", dilations);
    return attributes;
  }

  Attributes for_op(const Value* x) {
    if (pads_to_same() && is_dilated()) work_out_padding(x);
    Attributes attributes{{"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}};
    if (pads_to_same()) {
      attributes.set("auto_pad", padding == "same_upper" ? "SAME_UPPER" : "SAME_LOWER");
    } else {
      Ints pads = begins;
      pads.append_range(ends);
      require(std::ranges::min(pads) >= 0, "its pads are negative");
      attributes.set("pads", pads);
    }
    return attributes;
  }
};

// A grouped layer's weights have the groups as an axis of their own.
Value* grouped_weights(Builder& b) {
  const int64_t groups = b.integer("group");
  if (groups == 1) return b.in(1);
  Ints shape = fixed_shape(b.in(1));
  require(groups > 0 && shape[0] % groups == 0, "its weights do not form {} groups", groups);
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  return b.rearranged(b.in(1), [&](Value* weights) { return b.reshape(weights, shape); });
}

std::pair<Value*, int64_t> ungrouped_weights(Builder& b) {
  if (!b.node().op().text().contains("Group")) return {b.in(1), 1};
  Ints shape = fixed_shape(b.in(1));
  require(shape.size() > 3, "its weights have too few axes");
  const int64_t groups = shape[0];
  shape.erase(shape.begin());
  shape[0] *= groups;
  return {b.rearranged(b.in(1), [&](Value* weights) { return b.reshape(weights, shape); }), groups};
}

Ints kernel_of(const Builder& b, const Value* weights) {
  if (b.has("kernel_shape")) return b.ints("kernel_shape");
  Ints kernel = counting(2, rank_of(weights));
  for (int64_t& axis : kernel) axis = fixed_dim(weights, axis);
  return kernel;
}

Value* convolution(Builder& b, const std::string& type, const Sliding& window, const Attributes& attributes) {
  const int64_t rank = std::ssize(window.kernel) + 2;
  require(rank <= 5, "it has more than three spatial axes");
  Value* y = b.layer(b.integer("group") == 1 ? type : "Group" + type, 1, {b.in(0), grouped_weights(b)}, attributes);
  return b.optional(2) ? b.add(y, b.along(b.in(2), 1, rank)) : y;
}

Results write_conv(Builder& b) {
  const Sliding window(b, kernel_of(b, b.in(1)));
  return convolution(b, "Convolution", window, window.for_layer());
}

Results read_conv(Builder& b) {
  const auto [weights, groups] = ungrouped_weights(b);
  Attributes attributes = Sliding(b, kernel_of(b, weights)).for_op(b.in(0));
  attributes.set("group", groups);
  const ElementType type = weights->element_type();
  if (!is_integer(type)) return b.unfolded("Conv", {b.in(0), weights}, attributes);
  // In floats, as the CPU plugin does it.
  b.prefer_layer();
  return b.cast(b.op("Conv", {b.cast(b.in(0), F32), b.cast(weights, F32)}, attributes), type);
}

// Pads a transposed convolution so that each axis comes out `surplus` longer than its input times the stride.
void fit(Sliding& window, Ints& extra, const Ints& surplus, bool more_at_end) {
  for (size_t axis = 0; axis < extra.size(); ++axis) {
    const int64_t total = extra[axis] + window.reach(axis) - window.strides[axis] - surplus[axis];
    window.spread(axis, std::max<int64_t>(total, 0), more_at_end);
    extra[axis] -= std::min<int64_t>(total, 0);
  }
  window.padding = "explicit";
}

Ints surplus_for(const Sliding& window, const Value* x, const Ints& sizes) {
  require(sizes.size() >= window.kernel.size(), "its output shape is too short");
  Ints surplus(sizes.end() - std::ssize(window.kernel), sizes.end());
  for (size_t axis = 0; axis < surplus.size(); ++axis) surplus[axis] -= fixed_dim(x, axis + 2) * window.strides[axis];
  return surplus;
}

Results write_conv_transpose(Builder& b) {
  Sliding window(b, kernel_of(b, b.in(1)));
  Ints extra = b.ints("output_padding", std::ssize(window.kernel), 0);
  const bool more_at_end = window.padding == "same_upper";
  if (b.has("output_shape")) {
    fit(window, extra, surplus_for(window, b.in(0), b.ints("output_shape")), more_at_end);
  } else if (window.pads_to_same()) {
    for (size_t axis = 0; axis < extra.size(); ++axis) {
      require(extra[axis] == 0 && window.reach(axis) >= window.strides[axis], "runtimes pad it in different ways");
    }
    fit(window, extra, Ints(extra.size()), more_at_end);
  }
  Attributes attributes = window.for_layer();
  attributes.set("output_padding", extra);
  return convolution(b, "ConvolutionBackpropData", window, attributes);
}

// Automatic padding is none, unless there is a shape to reach. Then same_upper takes more off the beginning.
Results read_conv_transpose(Builder& b) {
  const auto [weights, groups] = ungrouped_weights(b);
  Sliding window(b, kernel_of(b, weights));
  Ints extra = b.ints("output_padding", std::ssize(window.kernel), 0);
  if (b.optional(2)) {
    const Ints begins = window.begins;
    const Ints surplus = surplus_for(window, b.in(0), fixed_ints(b.in(2)));
    const bool is_explicit = !window.pads_to_same();
    fit(window, extra, surplus, window.padding != "same_upper");
    for (size_t axis = 0; axis < extra.size() && is_explicit; ++axis) {
      const int64_t cut = window.reach(axis) - window.strides[axis] - surplus[axis] - begins[axis];
      window.begins[axis] = begins[axis];
      window.ends[axis] = std::max<int64_t>(cut, 0);
      extra[axis] = std::max<int64_t>(-cut, 0);
    }
  }
  window.padding = "explicit";
  for (size_t axis = 0; axis < extra.size(); ++axis) {
    require(extra[axis] < std::max(window.strides[axis], window.dilations[axis]), "its output padding is too large");
  }
  Attributes attributes = window.for_op(b.in(0));
  attributes.set("group", groups);
  attributes.set("output_padding", extra);
  return b.unfolded("ConvTranspose", {b.in(0), weights}, attributes);
}

Attributes pool_attributes(const Builder& b, const Sliding& window, bool has_dilations) {
  Attributes attributes = window.for_layer(has_dilations);
  attributes.set("kernel", window.kernel);
  attributes.set("rounding_type", b.flag("ceil_mode") && !window.pads_to_same() ? "ceil_torch" : "floor");
  return attributes;
}

// The oldest layer that will do, since older runtimes know it.
Results write_max_pool(Builder& b) {
  Sliding window(b, b.ints("kernel_shape"));
  const bool rounds_up = b.flag("ceil_mode");
  if (!b.wants(1) && !window.is_dilated() && !rounds_up) {
    return b.layer("MaxPool", 1, {b.in(0)}, pool_attributes(b, window, false));
  }
  require(!b.wants(1) || !b.flag("storage_order"), "its indices are column-major");
  // Where sizes are open, the CPU plugin leaves out the automatic padding of a pool that gives indices.
  if (b.wants(1) && window.pads_to_same()) window.work_out_padding(b.in(0));
  Attributes attributes = pool_attributes(b, window, true);
  attributes.set("index_element_type", "i64");
  attributes.set("axis", 0);
  const Type& type = b.node().output()->type();
  return b.layers("MaxPool", rounds_up ? 14 : 8, {b.in(0)}, attributes, {type, Type::tensor(I64, type.shape)});
}

// Plain "ceil" keeps a last window that starts beyond the data, where ONNX drops it.
void check_last_window(const Sliding& window, const Value* x) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    if (window.ends[axis] + stride <= window.reach(axis)) continue;
    const Dim data_end = dim_of(x, axis + 2) + window.begins[axis];
    const Dim last_start = ceil_div(data_end + window.ends[axis] - window.reach(axis), stride) * stride;
    require(provably_less(last_start, data_end), "its last window may lie wholly in the padding");
  }
}

// How far the last window reaches beyond the padding, once the count of windows is rounded up.
Dim overhang(const Sliding& window, const Value* x, size_t axis) {
  if (window.strides[axis] == 1) return 0;
  const Dim travel = dim_of(x, axis + 2) + window.begins[axis] + window.ends[axis] - window.reach(axis);
  return floor_mod(-travel, window.strides[axis]);
}

bool may_overhang(const Sliding& window, const Value* x) {
  const auto overhangs = [&](int64_t axis) { return overhang(window, x, axis) != 0; };
  return !window.pads_to_same() && std::ranges::any_of(counting(0, std::ssize(window.kernel)), overhangs);
}

// A layer that counts its padding counts the overhang too, and the op does not. So the padding is made part of the
// data.
Results write_average_pool(Builder& b) {
  Value* x = b.in(0);
  Sliding window(b, b.ints("kernel_shape"));
  bool counts_padding = b.flag("count_include_pad");
  if (counts_padding && b.flag("ceil_mode") && may_overhang(window, x)) {
    counts_padding = false;
    if (!all_are(window.begins, 0) || !all_are(window.ends, 0)) {
      check_last_window(window, x);
      x = b.op("Pad", {x, b.list(b.ints("pads")), nullptr, b.list(counting(2, rank_of(x)))});
      window.begins = window.ends = Ints(window.kernel.size());
    }
  }
  Attributes attributes = pool_attributes(b, window, window.is_dilated());
  attributes.set("exclude-pad", truth(!counts_padding));
  return b.layer("AvgPool", window.is_dilated() ? 16 : b.flag("ceil_mode") ? 14 : 1, {x}, attributes);
}

Attributes read_pool(Builder& b, bool has_dilations, bool counts_padding = false) {
  Sliding window(b, b.ints("kernel"), has_dilations);
  const std::string rounding = window.pads_to_same() ? "floor" : b.word("rounding_type", "floor");
  const bool counts_overhang = counts_padding && rounding != "floor" && may_overhang(window, b.in(0));
  if (rounding == "ceil" || counts_overhang) check_last_window(window, b.in(0));
  require(!counts_overhang || !window.is_dilated(), "it is dilated, and overhangs its padding");
  for (size_t axis = 0; axis < window.kernel.size() && counts_overhang; ++axis) {
    const auto extra = overhang(window, b.in(0), axis).constant();
    require(extra, "it needs a fixed size");
    window.ends[axis] += *extra;
  }
  Attributes attributes = window.for_op(b.in(0));
  attributes.set("ceil_mode", int64_t{rounding != "floor" && !counts_overhang});
  return attributes;
}

Results read_max_pool(Builder& b) {
  const Attributes attributes = read_pool(b, b.opset() >= 8);
  if (!b.wants(1)) return b.unfolded("MaxPool", {b.in(0)}, attributes);
  Value* x = b.in(0);
  b.prefer_layer(attributes.has("auto_pad"));
  const Values pooled = b.unfolded("MaxPool", {x}, attributes, 2);
  Value* indices = pooled[1];
  if (const int64_t axis = normalize_axis(b.integer("axis", 0), rank_of(x))) {
    b.prefer_layer();
    indices = b.op("Mod", {indices, b.op("ReduceProd", {b.sizes(x, counting(axis, rank_of(x)))})});
  }
  return Values{pooled[0], b.cast(indices, b.element_type("index_element_type", "i64"))};
}

Results read_average_pool(Builder& b) {
  const bool counts_padding = !b.flag(b.has("exclude_pad") ? "exclude_pad" : "exclude-pad");
  Attributes attributes = read_pool(b, b.opset() >= 16, counts_padding);
  attributes.set("count_include_pad", int64_t{counts_padding});
  return b.unfolded("AveragePool", {b.in(0)}, attributes);
}

Results read_adaptive_pool(Builder& b) {
  b.prefer_layer();
  const std::string op = b.node().is("openvino::AdaptiveAvgPool") ? "AveragePool" : "MaxPool";
  Ints kernel = fixed_ints(b.in(1));
  if (all_are(kernel, 1)) return b.op("Global" + op, {b.in(0)});
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t size = fixed_dim(b.in(0), axis + 2);
    require(kernel[axis] > 0 && size % kernel[axis] == 0, "its windows differ in size");
    kernel[axis] = size / kernel[axis];
  }
  return b.op(op, {b.in(0)}, {{"kernel_shape", kernel}, {"strides", kernel}});
}

}  // namespace

void add_windows(Table& table) {
  const std::string_view shaped = "an output shape with sizes that are not fixed";
  const std::string_view overhanging = "a last window that may lie wholly in the padding";
  table.append_range(Table{
      {"Conv", "Convolution", 1, {}, write_conv, read_conv},
      read("GroupConvolution", "Conv", read_conv),
      {"ConvTranspose", "ConvolutionBackpropData", 1, {}, write_conv_transpose, read_conv_transpose, shaped, shaped},
      read("GroupConvolutionBackpropData", "ConvTranspose", read_conv_transpose, shaped),
      {"MaxPool",
       "MaxPool",
       1,
       {},
       write_max_pool,
       read_max_pool,
       "column-major indices; indices with automatic padding, strides and open sizes",
       overhanging},
      {"AveragePool", "AvgPool", 1, {}, write_average_pool, read_average_pool, {}, overhanging},
      read("AdaptiveAvgPool", "AveragePool", read_adaptive_pool, "windows of several sizes"),
      read("AdaptiveMaxPool", "MaxPool", read_adaptive_pool, "windows of several sizes; indices"),
  });
}

}  // namespace regraft::openvino
