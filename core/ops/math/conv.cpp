// Convolutions: plain, transposed, quantized and deformable.

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/interpolation.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/quantized.h"
#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/math/window.h"

namespace regraft::ops {
namespace {

using enum ElementType;

bool is_transposed(const Node& node) { return node.is("ConvTranspose"); }
size_t weights_index(const Node& node) { return node.is("QLinearConv") ? 3 : 1; }

int64_t group_count(const Node& node) {
  const auto groups = node.attributes().get_or<int64_t>("group", 1);
  require(groups > 0, "the number of groups must be positive");
  return groups;
}

std::optional<Window> window_of(const Node& node, const Shape& weights) {
  const auto given = node.attributes().get_or<Ints>("kernel_shape", {});
  const auto actual = to_ints(spatial_sizes(weights));
  if (given.empty()) return actual ? std::optional(Window(node, *actual)) : std::nullopt;
  require(given.size() + 2 == weights.size() && actual.value_or(given) == given,
          "'kernel_shape' does not match the weights");
  return Window(node, given);
}

Dim conv_size(const Window& window, size_t axis, const Dim& size) {
  const Slide& slide = window[axis];
  if (window.pads_to_same()) return ceil_div(size, slide.stride);
  require(!provably_less(slide.travel(size), 0), "the kernel is larger than the padded input");
  return floor_div(slide.travel(size), slide.stride) + 1;
}

// What a transposed convolution covers before its padding is cut off.
Dim uncut_size(const Node& node, const Window& window, size_t axis, const Dim& size) {
  return (size - 1) * window[axis].stride + window[axis].reach() +
         list_attribute(node, "output_padding", window.rank(), 0)[axis];
}

Dim transposed_size(const Node& node, const Window& window, size_t axis, const Dim& size) {
  if (const auto given = node.attributes().get_or<Ints>("output_shape", {}); !given.empty()) {
    require(given.size() == window.rank() || given.size() == window.rank() + 2, "'output_shape' has the wrong length");
    return given[given.size() - window.rank() + axis];
  }
  const Slide& slide = window[axis];
  const Dim uncut = uncut_size(node, window, axis, size);
  if (!window.pads_to_same()) return uncut - slide.pad_begin - slide.pad_end;
  // The spec grows the result to this size. ONNX Runtime only cuts.
  const Dim same = size * slide.stride;
  const bool adds = list_attribute(node, "output_padding", window.rank(), 0)[axis] != 0;
  return !adds && provably_less_equal(same, uncut) ? same : Dim::unknown();
}

Dim input_channels(const Node& node, const Shape& weights) {
  return is_transposed(node) ? weights[0] : weights[1] * group_count(node);
}

Shape conv_shape(const Node& node, const Shape& x, const Shape& weights) {
  require(x.size() == weights.size(), "the input has rank {} and the weights rank {}", x.size(), weights.size());
  const auto window = window_of(node, weights);
  require(!provably_different(x[1], input_channels(node, weights)), "the input's channels do not match the weights");
  Shape shape{x[0], is_transposed(node) ? weights[1] * group_count(node) : weights[0]};
  for (size_t axis = 0; axis + 2 < x.size(); ++axis) {
    shape.push_back(!window               ? Dim::unknown()
                    : is_transposed(node) ? transposed_size(node, *window, axis, x[axis + 2])
                                          : conv_size(*window, axis, x[axis + 2]));
  }
  return shape;
}

void infer_conv(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(node.is("ConvInteger")   ? I32
                                 : node.is("QLinearConv") ? operand_type(node, 7)
                                                          : shared_type(node));
  const auto& x = operand_shape(node, 0);
  const auto& weights = operand_shape(node, weights_index(node));
  if (!x && !weights) return;
  const Shape unknown((x ? x : weights)->size(), Dim::unknown());
  outputs[0].type.shape = conv_shape(node, x.value_or(unknown), weights.value_or(unknown));
}

bool conv_can_fail(const Node& node) {
  const auto& x = operand_shape(node, 0);
  const auto weights = required_operand(node, 1).type().fixed_shape();
  if (!x || !weights || element_count(*weights) == 0) return true;
  const Shape shape = conv_shape(node, *x, to_shape(*weights));
  if ((*x)[1] != input_channels(node, to_shape(*weights)) || (*weights)[0] % group_count(node) != 0) return true;
  if (node.operand(2) && operand_shape(node, 2) != Shape{shape[1]}) return true;
  // ONNX Runtime refuses dilations with automatic padding.
  if (window_of(node, to_shape(*weights))->pads_to_same()) return true;
  const auto is_positive = [](const Dim& size) { return provably_less(0, size); };
  return !std::ranges::all_of(spatial_sizes(shape), is_positive) ||
         !std::ranges::all_of(spatial_sizes(*x), is_positive);
}

Dim conv_cost(const Node& node) {
  const auto& weights = operand_shape(node, weights_index(node));
  const auto& positions = is_transposed(node) ? operand_shape(node, 0) : node.output()->shape();
  if (!weights || weights->empty() || !positions) return Dim::unknown();
  return product(*positions) * product(std::span(*weights).subspan(1));
}

template <class T>
void add_bias(const Call& call, size_t index, Array<T>& y) {
  if (!call.has(index)) return;
  require(call.tensor(index).shape() == Ints{y.shape[1]}, "the bias must have one element for each channel");
  Array<T> bias = load<T>(call, call.tensor(index));
  bias.shape.resize(y.shape.size() - 1, 1);
  combine_with(y, bias, std::plus());
}

// Lays the patches under the window side by side, for a block of its places, and multiplies the weights with them. A
// transposed convolution swaps the roles: the window moves over its result, and each product is added to a patch.
template <class T, class Sum = T>
class Convolution {
 public:
  Convolution(const Call& call, ElementType type, Factor<T> x, Factor<T> weights)
      : call_(call),
        x_(std::move(x)),
        weights_(std::move(weights)),
        y_(blank<Sum>(call, type, result_shape())),
        window_(*window_of(call.node(), to_shape(weights_.shape))),
        groups_(group_count(call.node())),
        filters_(weights_.shape[0] / groups_),
        channels_(weights_.shape[1]),
        patch_size_(element_count(std::span(weights_.shape).subspan(1))) {
    require(weights_.shape[0] % groups_ == 0, "{} channels do not make {} groups", weights_.shape[0], groups_);
  }

  Array<Sum> run(size_t bias) && {
    const bool transposed = is_transposed(call_.node());
    transposed ? cut_padding() : window_.pad_for(call_, spatial_sizes(x_.shape));
    if (x_.values.empty() || weights_.values.empty()) {
      call_.not_portable("an empty convolution");
    } else if (!y_.values.empty()) {
      spend(call_, {transposed ? std::ssize(x_.values) : std::ssize(y_.values), patch_size_});
      transposed ? scatter() : gather();
    }
    add_bias(call_, bias, y_);
    return std::move(y_);
  }

 private:
  Ints result_shape() const {
    const auto shape = to_ints(conv_shape(call_.node(), to_shape(x_.shape), to_shape(weights_.shape)));
    if (!shape) throw Unsupported("runtimes disagree on the size of its result");
    return *shape;
  }

  void cut_padding() {
    if (!window_.pads_to_same() && call_.node().attributes().get_or<Ints>("output_shape", {}).empty()) return;
    for (size_t axis = 0; axis < window_.rank(); ++axis) {
      const auto uncut = uncut_size(call_.node(), window_, axis, x_.shape[axis + 2]).constant();
      require(uncut, "its result is too large");
      const int64_t excess = *uncut - y_.shape[axis + 2];
      if (excess < -1) call_.not_portable("padding that comes out negative");
      window_.spread_padding(axis, std::max<int64_t>(excess, 0));
    }
  }

  // A part is one group of one image.
  int64_t part_count() const { return x_.shape[0] * groups_; }
  static int64_t area_of(const Ints& shape) { return element_count(spatial_sizes(shape)); }

  // Calls `visit` with a block's first place, its number of places, its taps, and zeros to hold its patches.
  template <class Visit>
  void for_each_block(const Ints& field, const Ints& points, Visit visit) const {
    constexpr int64_t kFitsInCache = 1 << 13;
    constexpr int64_t kRepaysCopyingWeights = 384;
    const int64_t places = area_of(points);
    const int64_t blocks = std::max<int64_t>(1, places / std::max(kRepaysCopyingWeights, kFitsInCache / patch_size_));
    const int64_t block = (places - 1) / blocks + 1;
    call_.budget().allow_bytes(byte_size_of(element_type_of<T>(), {{patch_size_, block}}));
    std::vector<T> patches;
    for (int64_t first = 0; first < places; first += block) {
      const int64_t count = std::min(block, places - first);
      patches.assign(patch_size_ * count, 0);
      visit(first, count, window_.tap_runs(call_, spatial_sizes(field), spatial_sizes(points), first, count), patches);
    }
  }

  // Calls `visit` with each entry of the patches, and its offset in the field of one part.
  template <class Visit>
  void for_each_tap(std::span<const TapRun> runs, int64_t area, std::span<T> patches, Visit visit) const {
    const int64_t count = std::ssize(patches) / patch_size_;
    const int64_t taps = patch_size_ / channels_;
    const int64_t step = window_.step();
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (const TapRun& run : runs) {
        T* row = &patches[(channel * taps + run.tap) * count];
        for_each_place(run, step, [=](int64_t place, int64_t offset) { visit(row[place], channel * area + offset); });
      }
    }
  }

  void gather() {
    const int64_t area = area_of(x_.shape);
    const int64_t places = area_of(y_.shape);
    const auto multiply = [&](int64_t part, const T* patches, int64_t first, int64_t count) {
      add_product(call_, Product<T, Sum>{.a = &weights_.values[part % groups_ * filters_ * patch_size_],
                                         .b = patches,
                                         .into = &y_.values[part * filters_ * places + first],
                                         .rows = filters_,
                                         .depth = patch_size_,
                                         .columns = count,
                                         .into_stride = places});
    };
    if (is_pointwise()) {
      for (int64_t part = 0; part < part_count(); ++part) multiply(part, &x_.values[part * channels_ * area], 0, area);
      return;
    }
    for_each_block(x_.shape, y_.shape, [&](int64_t first, int64_t count, const auto& runs, std::span<T> patches) {
      for (int64_t part = 0; part < part_count(); ++part) {
        const T* field = &x_.values[part * channels_ * area];
        for_each_tap(runs, area, patches, [=](T& entry, int64_t offset) { entry = field[offset]; });
        multiply(part, patches.data(), first, count);
      }
    });
  }

  void scatter() {
    if constexpr (std::same_as<T, Sum>) {
      const int64_t area = area_of(y_.shape);
      const int64_t places = area_of(x_.shape);
      const Array<T> flipped =
          transpose<T>({{groups_, filters_, patch_size_}, {weights_.values.begin(), weights_.values.end()}}, {0, 2, 1});
      for_each_block(y_.shape, x_.shape, [&](int64_t first, int64_t count, const auto& runs, std::span<T> patches) {
        for (int64_t part = 0; part < part_count(); ++part) {
          std::ranges::fill(patches, 0);
          add_product(call_, Product<T>{.a = &flipped.values[part % groups_ * filters_ * patch_size_],
                                        .b = &x_.values[part * filters_ * places + first],
                                        .into = patches.data(),
                                        .rows = patch_size_,
                                        .depth = filters_,
                                        .columns = count,
                                        .b_stride = places});
          T* field = &y_.values[part * channels_ * area];
          for_each_tap(runs, area, patches, [=](T entry, int64_t offset) { field[offset] += entry; });
        }
      });
    }
  }

  // Whether the input is its own patches.
  bool is_pointwise() const {
    for (size_t axis = 0; axis < window_.rank(); ++axis) {
      const Slide& slide = window_[axis];
      if (slide.kernel != 1 || slide.stride != 1 || slide.pad_begin != 0 || slide.pad_end != 0) return false;
    }
    return true;
  }

  const Call& call_;
  Factor<T> x_;
  Factor<T> weights_;
  Array<Sum> y_;
  Window window_;
  int64_t groups_;
  // Of one group.
  int64_t filters_;
  int64_t channels_;
  int64_t patch_size_;
};

std::vector<Data> run_conv(const Call& call) {
  const Tensor& x = call.tensor(0);
  require_same_type(x, call.tensor(1));
  return {with_float_product_carrier(x.type(), [&]<class T>(T) {
    Convolution<T> convolution(call, x.type(), load_factor<T>(call, x), load_factor<T>(call, call.tensor(1)));
    return store(call, x.type(), std::move(convolution).run(2));
  })};
}

// Takes one more axis into the pixels that a point lies between. Those outside the image are zeros, and are left out.
void add_neighbours(Samples& all, double coordinate, int64_t size) {
  const size_t count = all.size();
  const double low = std::floor(coordinate);
  for (const double index : {low, low + 1}) {
    for (size_t k = 0; k < count && index >= 0 && index < size; ++k) {
      all.push_back(
          {all[k].index * size + static_cast<int64_t>(index), all[k].weight * (1 - std::abs(coordinate - index))});
    }
  }
  all.erase(all.begin(), all.begin() + count);
}

// Each tap is moved by its own offsets, and weighed by the mask.
template <class T>
Tensor deform_conv(const Call& call) {
  const Factor<T> x = load_factor<T>(call, call.tensor(0));
  const Factor<T> weights = load_factor<T>(call, call.tensor(1));
  const ElementType type = call.tensor(0).type();
  Array<T> y = blank<T>(call, type, *to_ints(conv_shape(call.node(), to_shape(x.shape), to_shape(weights.shape))));
  const Window window = *window_of(call.node(), to_shape(weights.shape));
  const int64_t rank = std::ssize(x.shape) - 2;
  const int64_t channels = x.shape[1];
  const int64_t groups = group_count(call.node());
  const auto offset_groups = call.node().attributes().get_or<int64_t>("offset_group", 1);
  require(offset_groups > 0 && channels % offset_groups == 0 && y.shape[1] % groups == 0,
          "the channels do not fit the groups");
  const int64_t taps = element_count(window.kernel());
  const int64_t area = element_count(spatial_sizes(x.shape));
  const int64_t places = element_count(spatial_sizes(y.shape));
  const auto per_tap = [&](size_t index, int64_t count) {
    Ints shape = y.shape;
    shape[1] = element_count({{offset_groups, taps, count}});
    require(call.tensor(index).shape() == shape, "operand {} must have shape [{}]", index, join(shape));
    return load_factor<T>(call, call.tensor(index));
  };
  const Factor<T> offsets = per_tap(2, rank);
  const Factor<T> mask = call.has(4) ? per_tap(4, 1) : Array<T>();
  spend(call, {std::ssize(y.values), channels / groups, taps});
  Array<T> patches = blank<T>(call, type, {channels, taps, places});
  Samples samples;
  for (int64_t image = 0; image < y.shape[0] && !patches.values.empty() && !y.values.empty(); ++image) {
    Walk tap_walk(window.kernel());
    Walk place_walk(spatial_sizes(y.shape));
    for (int64_t moved = 0; moved < offset_groups * taps; ++moved, tap_walk.next()) {
      const int64_t row = image * offset_groups * taps + moved;
      const int64_t first_channel = moved / taps * (channels / offset_groups);
      for (int64_t place = 0; place < places; ++place, place_walk.next()) {
        samples.assign(1, {0, call.has(4) ? mask.values[row * places + place] : 1.0});
        for (int64_t axis = 0; axis < rank; ++axis) {
          const Slide& slide = window[axis];
          const int64_t at =
              place_walk.position()[axis] * slide.stride - slide.pad_begin + tap_walk.position()[axis] * slide.dilation;
          add_neighbours(samples, at + offsets.values[(row * rank + axis) * places + place], x.shape[axis + 2]);
        }
        for (int64_t channel = first_channel; channel < first_channel + channels / offset_groups; ++channel) {
          double total = 0;
          for (const auto& [index, weight] : samples)
            total += weight * x.values[(image * channels + channel) * area + index];
          patches.values[(channel * taps + moved % taps) * places + place] = static_cast<T>(total);
        }
      }
    }
    const int64_t filters = y.shape[1] / groups;
    const int64_t depth = channels / groups * taps;
    for (int64_t group = 0; group < groups; ++group) {
      add_product(call, Product<T>{&weights.values[group * filters * depth], &patches.values[group * depth * places],
                                   &y.values[(image * groups + group) * filters * places], filters, depth, places});
    }
  }
  add_bias(call, 3, y);
  return store(call, type, y);
}

std::vector<Data> run_deform_conv(const Call& call) {
  require_same_type(call.tensor(0), call.tensor(1));
  return {with_float_product_carrier(call.tensor(0).type(), [&]<class T>(T) { return deform_conv<T>(call); })};
}

using QuantizedConvolution = Convolution<float, int64_t>;

std::vector<Data> run_conv_integer(const Call& call) {
  QuantizedConvolution convolution(call, I32, load_centered(call, 0, 2, 1), load_centered(call, 1, 3, 0));
  return {store(call, I32, std::move(convolution).run(call.inputs().size()))};
}

std::vector<Data> run_qlinear_conv(const Call& call) {
  if (call.has(8)) require(call.tensor(8).type() == I32, "the bias must be i32");
  QuantizedConvolution convolution(call, U8, load_centered(call, 0, 2, 1), load_centered(call, 3, 5, 0));
  return {requantize(call, std::move(convolution).run(8), 1)};
}

}  // namespace

void add_conv_ops(Definitions& all) {
  all.push_back({"Conv", infer_conv, run_conv, conv_can_fail, conv_cost});
  all.push_back({.op = "ConvTranspose", .infer = infer_conv, .kernel = run_conv, .cost = conv_cost});
  all.push_back({.op = "DeformConv", .infer = infer_conv, .kernel = run_deform_conv, .cost = conv_cost});
  all.push_back({.op = "ConvInteger", .infer = infer_conv, .kernel = run_conv_integer, .cost = conv_cost});
  all.push_back({.op = "QLinearConv", .infer = infer_conv, .kernel = run_qlinear_conv, .cost = conv_cost});
}

}  // namespace regraft::ops
