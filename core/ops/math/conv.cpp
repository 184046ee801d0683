// Convolutions: plain, transposed and quantized.

#include <algorithm>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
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
  const auto groups = node.attribute<int64_t>("group");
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

// Multiplies the weights with the patch under the window, one position at a time. A transposed convolution is the
// same walk with the roles swapped: the window moves over its result, and each product is added to a patch.
class Convolution {
 public:
  Convolution(const Call& call, ElementType type, Array<double> x, Array<double> weights)
      : call_(call),
        x_(std::move(x)),
        weights_(std::move(weights)),
        y_(blank<double>(call, type, result_shape())),
        window_(*window_of(call.node(), to_shape(weights_.shape))),
        groups_(group_count(call.node())) {
    require(weights_.shape[0] % groups_ == 0, "{} channels do not make {} groups", weights_.shape[0], groups_);
  }

  Array<double> run(size_t bias) && {
    const bool transposed = is_transposed(call_.node());
    transposed ? cut_padding() : window_.pad_for(call_, spatial_sizes(x_.shape));
    if (x_.values.empty() || weights_.values.empty()) {
      call_.not_portable("an empty convolution");
    } else if (!y_.values.empty()) {
      transposed ? slide(x_, y_, true) : slide(y_, x_, false);
    }
    if (call_.has(bias)) add_bias(call_.tensor(bias));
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

  // `points` has one position for each place of the window over `field`.
  void slide(Array<double>& points, Array<double>& field, bool scatters) {
    const Ints field_sizes = spatial_sizes(field.shape);
    const int64_t field_area = element_count(field_sizes);
    const int64_t point_count = element_count(spatial_sizes(points.shape));
    const int64_t filters = weights_.shape[0] / groups_;
    const int64_t channels = weights_.shape[1];
    const int64_t patch_size = std::ssize(weights_.values) / weights_.shape[0];
    spend(call_, {std::ssize(points.values), patch_size});
    std::vector<double> patch(patch_size);
    std::vector<double> point(filters);
    Ints taps;
    Walk walk(spatial_sizes(points.shape));
    for (int64_t at = 0; at < point_count; ++at, walk.next()) {
      window_.locate_taps(walk.position(), field_sizes, taps);
      for (int64_t part = 0; part < points.shape[0] * groups_; ++part) {
        const double* matrix = &weights_.values[part % groups_ * filters * patch_size];
        double* first_point = &points.values[part * filters * point_count + at];
        const auto for_each_tap = [&](auto visit) {
          for (int64_t channel = 0, k = 0; channel < channels; ++channel) {
            double* plane = &field.values[(part * channels + channel) * field_area];
            for (const int64_t tap : taps) tap < 0 ? void(++k) : visit(patch[k++], plane[tap]);
          }
        };
        std::ranges::fill(patch, 0);
        for (int64_t k = 0; k < filters; ++k) point[k] = first_point[k * point_count];
        if (scatters) {
          add_product(point.data(), matrix, patch.data(), 1, filters, patch_size);
          for_each_tap([](double from, double& to) { to += from; });
        } else {
          for_each_tap([](double& to, double from) { to = from; });
          add_product(matrix, patch.data(), point.data(), filters, patch_size, 1);
          for (int64_t k = 0; k < filters; ++k) first_point[k * point_count] = point[k];
        }
      }
    }
  }

  void add_bias(const Tensor& tensor) {
    require(tensor.shape() == Ints{y_.shape[1]}, "the bias must have one element for each channel");
    Array<double> bias = load<double>(call_, tensor);
    bias.shape.resize(y_.shape.size() - 1, 1);
    Walk walk = Walk::broadcasting(bias.shape, y_.shape);
    for (double& value : y_.values) value += bias.values[walk.next()];
  }

  const Call& call_;
  Array<double> x_;
  Array<double> weights_;
  Array<double> y_;
  Window window_;
  int64_t groups_;
};

std::vector<Data> run_conv(const Call& call) {
  const Tensor& x = call.tensor(0);
  require_same_type(x, call.tensor(1));
  Convolution convolution(call, x.type(), load_moderate(call, x), load_moderate(call, call.tensor(1)));
  return {store(call, x.type(), std::move(convolution).run(2))};
}

std::vector<Data> run_conv_integer(const Call& call) {
  Convolution convolution(call, I32, load_centered(call, 0, 2, 1), load_centered(call, 1, 3, 0));
  return {store(call, I32, std::move(convolution).run(call.inputs().size()))};
}

std::vector<Data> run_qlinear_conv(const Call& call) {
  Convolution convolution(call, U8, load_centered(call, 0, 2, 1), load_centered(call, 3, 5, 0));
  return {requantize(call, std::move(convolution).run(8), 1)};
}

}  // namespace

void add_conv_ops(Definitions& all) {
  all.push_back({"Conv", infer_conv, run_conv, conv_can_fail, conv_cost});
  all.push_back({.op = "ConvTranspose", .infer = infer_conv, .kernel = run_conv, .cost = conv_cost});
  all.push_back({.op = "ConvInteger", .infer = infer_conv, .kernel = run_conv_integer, .cost = conv_cost});
  all.push_back({.op = "QLinearConv", .infer = infer_conv, .kernel = run_qlinear_conv, .cost = conv_cost});
}

}  // namespace regraft::ops
