// Resize and the pools.
#include <algorithm>
#include <cmath>

#include "regraft/core/evaluate.h"
#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

constexpr size_t kRegion = 1;
constexpr size_t kScales = 2;
constexpr size_t kSizes = 3;
constexpr std::string_view kTransformation = "coordinate_transformation_mode";

bool is_given(const Value* operand) { return operand && known_count(operand) != 0; }

void require_plain_resize(const Builder& b) {
  require(b.text(kTransformation) != "tf_crop_and_resize", "it crops");
  require(b.text("keep_aspect_ratio_policy") == "stretch", "it keeps the aspect ratio");
}

Results resize_every_axis(Builder& b) {
  const auto* given = b.node().attributes().find<Ints>("axes");
  if (!given) return {};
  require(b.text("keep_aspect_ratio_policy") == "stretch", "it keeps the aspect ratio");
  const int64_t rank = rank_of(b.in());
  const Ints axes = normalize_axes(*given, rank);
  // The given entries follow those that leave an axis as it is.
  const auto completed = [&](size_t index, Value* idle) {
    const int64_t parts = index == kRegion ? 2 : 1;
    Ints sources = axes_between(0, parts * rank);
    for (int64_t k = 0; k < parts * std::ssize(axes); ++k) {
      sources[k / std::ssize(axes) * rank + axes[k % axes.size()]] = parts * rank + k;
    }
    return b.gather(b.concat({b.cast(idle, b.in(index)->element_type()), b.in(index)}), 0, b.list(sources));
  };
  Value* ones = b.list(Ints(rank, 1));
  Values operands{b.in(), nullptr, nullptr, nullptr};
  if (is_given(b.in(kRegion))) operands[kRegion] = completed(kRegion, b.concat({b.list(Ints(rank, 0)), ones}));
  if (is_given(b.in(kScales))) operands[kScales] = completed(kScales, ones);
  if (is_given(b.in(kSizes))) operands[kSizes] = completed(kSizes, b.shape(b.in()));
  return b.again(operands, {}, {"axes"});
}

// Factors that give the same sizes and coordinates.
std::vector<double> known_scales(const Builder& b) {
  if (!is_given(b.in(kSizes))) {
    require(b.in(kScales) && b.in(kScales)->constant(), "its scales must be constant");
    return b.in(kScales)->constant()->to_doubles();
  }
  const Shape& from = shape_of(b.in());
  const Shape& to = shape_of(b.node().output());
  std::vector<double> scales;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const auto at_one = [](const Dim& size) { return size.substitute([](const Symbol&) { return Dim(1); }); };
    const auto factor = to[axis] == from[axis] ? 1 : floor_div(at_one(to[axis]), at_one(from[axis])).constant();
    require(factor && from[axis] * *factor == to[axis], "its sizes are not multiples of its operand's");
    scales.push_back(static_cast<double>(*factor));
  }
  return scales;
}

// Upsample and the first Resize count from the corner, and round down where an axis grows.
Results resize_by_old_op(Builder& b) {
  if (b.node().attributes().has("axes")) return {};
  require_plain_resize(b);
  const std::vector<double> scales = known_scales(b);
  const std::string& mode = b.text("mode");
  const std::string& transformation = b.text(kTransformation);
  const std::string& rounding = b.text("nearest_mode");
  const bool is_whole = std::ranges::all_of(scales, [](double scale) { return scale == std::floor(scale); });
  const bool grows = std::ranges::all_of(scales, [](double scale) { return scale >= 1; });
  const bool is_centred = transformation.contains("half_pixel") && !transformation.starts_with("tf");
  const bool agrees = mode == "nearest" ? (transformation == "asymmetric" && rounding == "floor" && grows) ||
                                              (is_centred && rounding.starts_with("round") && is_whole)
                                        : mode == "linear" && transformation == "asymmetric" && !b.integer("antialias");
  require(agrees, "the older ops place its elements differently");
  const Values operands{b.in(), b.constant(Tensor::from_doubles(ElementType::F32, {std::ssize(scales)}, scales))};
  try {
    return b.op("Resize_v10", operands, {{"mode", mode}});
  } catch (const Error&) {
    if (!grows) throw;
    return b.op("Upsample", operands, {{"mode", mode}});
  }
}

// Row k says what element k of the axis gives to each element of the result.
Tensor resize_weights(const Builder& b, int64_t axis) {
  constexpr int64_t kLongest = 4096;
  const int64_t size = fixed_size(b.in(), axis);
  require(size <= kLongest, "axis {} is too long", axis);
  TensorBuffer identity(ElementType::F32, {size, size});
  for (int64_t k = 0; k < size; ++k) identity.as<float>()[k * (size + 1)] = 1;
  std::vector<Data> inputs{std::move(identity).finish(), {}, {}, {}};
  if (is_given(b.in(kSizes))) {
    inputs[kSizes] = Tensor::list({fixed_size(b.node().output(), axis)});
  } else {
    inputs[kScales] = Tensor::from_doubles(ElementType::F32, {1}, std::vector{known_scales(b).at(axis)});
  }
  Graph scratch;
  Values operands;
  for (const Data& input : inputs) {
    operands.push_back(std::holds_alternative<Tensor>(input) ? scratch.add_constant(std::get<Tensor>(input)) : nullptr);
  }
  Attributes attributes = b.node().attributes();
  attributes.set("axes", Ints{1});
  Budget budget{.bytes = size_t{1} << 28, .portable_only = true};
  return std::get<Tensor>(evaluate(scratch.add_node("Resize", operands, attributes), inputs, budget)[0]);
}

// Each element is a weighted sum of a few along the axis.
Value* interpolate(Builder& b, Value* x, int64_t axis, const Tensor& table) {
  const int64_t length = table.shape()[1];
  const std::vector<double> weights = table.to_doubles();
  std::vector<Ints> sources(length);
  size_t taps = 1;
  for (int64_t k = 0; k < std::ssize(weights); ++k) {
    if (weights[k] == 0) continue;
    sources[k % length].push_back(k / length);
    taps = std::max(taps, sources[k % length].size());
  }
  Ints along_axis(rank_of(x) - axis, 1);
  along_axis[0] = length;
  Value* sum = nullptr;
  for (size_t tap = 0; tap < taps; ++tap) {
    Ints places;
    std::vector<double> factors;
    for (int64_t k = 0; k < length; ++k) {
      // An element with fewer sources reads its last again, so that no stranger's NaN reaches it.
      const size_t count = sources[k].size();
      require(count > 0, "an element has no source");
      places.push_back(sources[k][std::min(tap, count - 1)]);
      const double shares = tap + 1 < count ? 1 : static_cast<double>(taps - count + 1);
      factors.push_back(weights[places.back() * length + k] / shares);
    }
    Value* part = b.gather(x, axis, b.list(places));
    if (b.text("mode") == "nearest") return part;
    part = b.op("Mul", {part, b.constant(Tensor::from_doubles(x->element_type(), along_axis, factors))});
    sum = sum ? b.op("Add", {sum, part}) : part;
  }
  return sum;
}

Results resize_by_gathering(Builder& b) {
  if (b.node().attributes().has("axes")) return {};
  require_plain_resize(b);
  Value* x = b.in();
  require(b.text("mode") == "nearest" || is_float(x->element_type()), "it interpolates integers");
  if (shape_of(x) == shape_of(b.node().output())) return x;
  for (int64_t axis = 0; axis < rank_of(x); ++axis) {
    const bool stays =
        is_given(b.in(kSizes)) ? shape_of(x)[axis] == shape_of(b.node().output())[axis] : known_scales(b).at(axis) == 1;
    if (!stays) x = interpolate(b, x, axis, resize_weights(b, axis));
  }
  return x;
}

// A last window that hangs over the end gets padding instead, which a pool does not count.
Results lower_ceil_mode(Builder& b) {
  if (b.integer("ceil_mode") == 0) return {};
  const Attributes& attributes = b.node().attributes();
  require(b.text("auto_pad") == "NOTSET", "it pads by itself");
  const Ints kernel = attributes.get<Ints>("kernel_shape");
  const auto rank = std::ssize(kernel);
  const Ints strides = attributes.get_or("strides", Ints(rank, 1));
  const Ints dilations = attributes.get_or("dilations", Ints(rank, 1));
  Ints pads = attributes.get_or("pads", Ints(2 * rank));
  require(std::ssize(pads) == 2 * rank, "it needs {} pads", 2 * rank);
  require(std::ssize(strides) == rank && std::ssize(dilations) == rank, "it needs {} strides and dilations", rank);
  Value* x = b.in();
  Ints explicit_ends(rank);
  if (attributes.get_or<int64_t>("count_include_pad", 0) != 0 && pads != Ints(2 * rank)) {
    Ints all = std::exchange(pads, Ints(2 * rank));
    explicit_ends.assign(all.begin() + rank, all.end());
    for (const int64_t place : {rank, int64_t{0}}) all.insert(all.begin() + place, 2, 0);
    x = b.op("Pad", {x, b.list(all)});
  }
  for (int64_t k = 0; k < rank; ++k) {
    if (strides[k] == 1) continue;
    require(strides[k] > 0, "a stride is not positive");
    const int64_t end = pads[k] + fixed_size(x, k + 2);
    const int64_t width = (kernel[k] - 1) * dilations[k] + 1;
    int64_t last_start = (end + pads[rank + k] - width + strides[k] - 1) / strides[k] * strides[k];
    if (last_start >= end - explicit_ends[k]) last_start -= strides[k];
    pads[rank + k] = std::max<int64_t>(0, last_start + width - end);
    require(end + pads[rank + k] - width < last_start + strides[k], "it leaves out a window that fits");
    require(pads[rank + k] < kernel[k], "its padding would be as wide as its window");
  }
  return b.again({x}, {{"pads", pads}}, {"ceil_mode", "count_include_pad"});
}

// A convolution of each channel with ones adds up its windows, and the same over ones counts their elements.
Results average_by_convolution(Builder& b) {
  require(b.integer("ceil_mode") == 0, "it rounds its size up");
  Value* x = b.in();
  Attributes window = b.node().attributes();
  for (const char* name : {"ceil_mode", "count_include_pad"}) window.erase(name);
  const Ints kernel = window.get<Ints>("kernel_shape");
  const auto convolved = [&](Value* data, int64_t channels, double weight) {
    window.set("group", channels);
    return b.op("Conv", {data, b.op("Expand", {b.like(x, weight), b.concat({b.list({channels, 1}), b.list(kernel)})})},
                window);
  };
  const Ints pads = window.get_or<Ints>("pads", {});
  const bool is_padded = pads != Ints(pads.size()) || b.text("auto_pad").starts_with("SAME");
  if (!is_padded || b.integer("count_include_pad") != 0) {
    return convolved(x, fixed_size(x, 1), 1 / static_cast<double>(element_count(kernel)));
  }
  Value* ones = b.op("Expand", {b.like(x, 1), b.concat({b.list({1, 1}), b.sizes(x, 2, rank_of(x))})});
  return b.op("Div", {convolved(x, fixed_size(x, 1), 1), convolved(ones, 1, 1)});
}

}  // namespace

Table window_lowerings() {
  return {{"lower-resize-axes", {"Resize"}, resize_every_axis},
          {"lower-resize-to-old-op", {"Resize"}, resize_by_old_op},
          {"lower-resize", {"Resize"}, resize_by_gathering},
          {"lower-ceil-mode", {"MaxPool", "AveragePool", "LpPool"}, lower_ceil_mode},
          {"lower-average-pool", {"AveragePool"}, average_by_convolution}};
}

}  // namespace regraft::passes::lowering
