// Resize, and its forerunners.

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/interpolation.h"
#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {
namespace {

constexpr size_t kRegion = 1;
constexpr size_t kSizes = 3;
constexpr double kLargestSize = 0x1p40;

// The forerunners take only scales.
size_t scales_index(const Node& node) { return node.is("Resize") ? 2 : 1; }

std::string setting(const Node& node, std::string_view name, const std::string& fallback) {
  return node.attributes().get_or(name, fallback);
}

std::string transformation_of(const Node& node) {
  return setting(node, "coordinate_transformation_mode", "asymmetric");
}
bool crops(const Node& node) { return transformation_of(node) == "tf_crop_and_resize"; }
std::string policy_of(const Node& node) { return setting(node, "keep_aspect_ratio_policy", "stretch"); }

Ints resized_axes(const Node& node, size_t rank) {
  const auto given = node.attributes().get_or<Ints>("axes", {});
  return given.empty() ? identity_permutation(rank) : normalize_axes(given, rank);
}

// Unknown where the product's rounding decides it.
Dim scaled_size(const Dim& size, double scale) {
  require(scale > 0 && scale < kLargestSize, "{} is not a valid scale", scale);
  if (const auto fixed = size.constant()) {
    const double exact = std::floor(static_cast<double>(*fixed) * scale);
    const bool is_clear =
        exact < kLargestSize && exact == std::floor(static_cast<float>(*fixed) * static_cast<float>(scale));
    return is_clear ? static_cast<int64_t>(exact) : Dim::unknown();
  }
  constexpr int64_t kSixteenths = 16;
  const double parts = scale * kSixteenths;
  return parts == std::floor(parts) ? floor_div(size * static_cast<int64_t>(parts), kSixteenths) : Dim::unknown();
}

void infer_by_scales(const Node& node, const Ints& axes, Shape& shape) {
  const Tensor* constant = required_operand(node, scales_index(node)).constant();
  const std::vector<double> scales =
      constant && constant->count() == std::ssize(axes) ? constant->to_doubles() : std::vector<double>();
  // The spec scales the cropped size, and ONNX Runtime the whole one.
  const bool is_known = scales.size() == axes.size() && !crops(node);
  for (size_t k = 0; k < axes.size(); ++k)
    shape[axes[k]] = is_known ? scaled_size(shape[axes[k]], scales[k]) : Dim::unknown();
}

void infer_resize(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(operand_type(node, 0));
  const auto sizes = known_dims(node.operand(kSizes));
  std::optional<Shape> shape = operand_shape(node, 0);
  if (!shape && sizes && !sizes->empty() && !node.attributes().has("axes"))
    shape.emplace(sizes->size(), Dim::unknown());
  if (!shape) return;
  const Ints axes = resized_axes(node, shape->size());
  if (!node.operand(kSizes) || (sizes && sizes->empty())) {
    infer_by_scales(node, axes, *shape);
  } else {
    const bool is_known = sizes && sizes->size() == axes.size() && policy_of(node) == "stretch";
    for (size_t k = 0; k < axes.size(); ++k) (*shape)[axes[k]] = is_known ? (*sizes)[k] : Dim::unknown();
  }
  outputs[0].type.shape = std::move(shape);
}

// What happens to one axis.
struct Stretch {
  int64_t axis;
  int64_t from;
  int64_t to = 0;
  double scale = 1;
  // The part of it that is kept.
  double start = 0;
  double end = 1;
};

void plan_by_scales(const Call& call, std::vector<Stretch>& plan) {
  const std::vector<double> scales = call.tensor(scales_index(call.node())).to_doubles();
  require(scales.size() == plan.size(), "it needs {} scales", plan.size());
  if (crops(call.node())) call.not_portable("the size of a scaled crop");
  for (size_t k = 0; k < plan.size(); ++k) {
    const auto size = scaled_size(plan[k].from, scales[k]).constant();
    if (!size) call.not_portable("the size of its result");
    const float product = static_cast<float>(plan[k].from) * static_cast<float>(scales[k]);
    require(product < kLargestSize, "its result is too large");
    plan[k].to = size.value_or(static_cast<int64_t>(product));
    plan[k].scale = scales[k];
  }
}

void plan_by_sizes(const Call& call, std::vector<Stretch>& plan) {
  const Ints sizes = call.tensor(kSizes).to_ints();
  require(sizes.size() == plan.size(), "it needs {} sizes", plan.size());
  for (size_t k = 0; k < plan.size(); ++k) {
    require(sizes[k] >= 0 && sizes[k] < kLargestSize, "{} is not a valid size", sizes[k]);
    plan[k].to = sizes[k];
    plan[k].scale = static_cast<double>(sizes[k]) / static_cast<double>(plan[k].from);
  }
  const std::string policy = policy_of(call.node());
  if (policy == "stretch") return;
  require(policy == "not_larger" || policy == "not_smaller", "'{}' is not a policy for the aspect ratio", policy);
  const auto axes = call.node().attributes().get_or<Ints>("axes", {});
  if (!axes.empty() && std::ranges::min(axes) < 0) call.not_portable("keeping the aspect ratio of negative axes");
  const auto [least, most] = std::ranges::minmax(plan, {}, &Stretch::scale);
  for (Stretch& stretch : plan) {
    stretch.scale = policy == "not_larger" ? least.scale : most.scale;
    stretch.to = std::llround(stretch.scale * static_cast<double>(stretch.from));
    if (stretch.to != std::llround(static_cast<float>(stretch.scale) * static_cast<float>(stretch.from))) {
      call.not_portable("the size of its result");
    }
  }
}

std::vector<Stretch> plan_of(const Call& call) {
  const Tensor& x = call.tensor(0);
  std::vector<Stretch> plan;
  for (const int64_t axis : resized_axes(call.node(), x.rank())) plan.push_back({axis, x.shape()[axis]});
  call.has(kSizes) && call.tensor(kSizes).count() > 0 ? plan_by_sizes(call, plan) : plan_by_scales(call, plan);
  if (!crops(call.node())) return plan;
  const std::vector<double> region = load_moderate(call, call.tensor(kRegion)).values;
  require(region.size() == 2 * plan.size(), "the region needs {} entries", 2 * plan.size());
  for (size_t k = 0; k < plan.size(); ++k) {
    plan[k].start = region[k];
    plan[k].end = region[plan.size() + k];
  }
  return plan;
}

// Where a position of the result lies in the input, worked out in T.
template <class T>
T source_coordinate(std::string_view transformation, const Stretch& stretch, int64_t position) {
  const T x = position;
  const T from = stretch.from;
  const T to = stretch.to;
  const T scale = stretch.scale;
  const T half = 0.5;
  if (transformation == "half_pixel") return (x + half) / scale - half;
  if (transformation == "asymmetric") return x / scale;
  if (transformation == "pytorch_half_pixel") return to > 1 ? (x + half) / scale - half : 0;
  if (transformation == "align_corners") return to > 1 ? x * (from - 1) / (to - 1) : 0;
  if (transformation == "tf_half_pixel_for_nn") return (x + half) / scale;
  if (transformation == "half_pixel_symmetric") return from / 2 * (1 - to / (scale * from)) + (x + half) / scale - half;
  require(transformation == "tf_crop_and_resize", "'{}' is not a transformation of coordinates", transformation);
  const T start = stretch.start;
  const T end = stretch.end;
  return to > 1 ? start * (from - 1) + x * (end - start) * (from - 1) / (to - 1) : half * (start + end) * (from - 1);
}

double nearest_to(double coordinate, std::string_view mode) {
  if (mode == "floor") return std::floor(coordinate);
  if (mode == "ceil") return std::ceil(coordinate);
  if (mode == "round_prefer_ceil") return std::floor(coordinate + 0.5);
  require(mode == "round_prefer_floor", "'{}' is not a way to round", mode);
  return std::ceil(coordinate - 0.5);
}

// Works out, for each position on one axis of the result, which inputs it mixes. None means that it is cropped away.
class Sampler {
 public:
  Sampler(const Call& call, const Stretch& stretch)
      : call_(call),
        stretch_(stretch),
        mode_(interpolation_of(call.node())),
        transformation_(transformation_of(call.node())),
        rounding_(setting(call.node(), "nearest_mode", stretch.scale < 1 ? "ceil" : "floor")) {}

  Samples at(int64_t position) const {
    const auto single = source_coordinate<float>(transformation_, stretch_, position);
    const auto exact = source_coordinate<double>(transformation_, stretch_, position);
    if (is_cropped(single) != is_cropped(exact)) call_.not_portable("a coordinate on the edge of the input");
    // ONNX Runtime skips an axis that keeps its size.
    if (stretch_.from == stretch_.to && std::abs(exact - static_cast<double>(position)) > 1e-6) {
      call_.not_portable("resampling to the same size");
    }
    if (is_cropped(single)) return {};
    if (mode_ != Interpolation::Nearest) return filter(single);
    // On the line between two neighbours, only a coordinate that involves no rounding is safe.
    const bool is_close = nearest(single) != nearest(exact) || nearest(exact - 1e-5) != nearest(exact + 1e-5);
    if (is_close && (single != exact || transformation_ == "half_pixel_symmetric")) {
      call_.not_portable("a coordinate between two neighbours");
    }
    return {{nearest(single), 1}};
  }

 private:
  double last() const { return static_cast<double>(stretch_.from - 1); }
  bool is_cropped(double x) const { return transformation_ == "tf_crop_and_resize" && !(x >= 0 && x <= last()); }
  int64_t nearest(double x) const { return static_cast<int64_t>(std::clamp(nearest_to(x, rounding_), 0.0, last())); }

  Samples filter(double coordinate) const {
    const Node& node = call_.node();
    const double width = flag(node, "antialias") ? std::max(1.0, 1 / stretch_.scale) : 1;
    Samples samples;
    sample_around(samples, coordinate, mode_, node.attributes().get_or<float>("cubic_coeff_a", -0.75), width);
    const bool excludes_outside = flag(node, "exclude_outside");
    double total = 0;
    for (Sample& sample : samples) {
      const int64_t inside = std::clamp<int64_t>(sample.index, 0, stretch_.from - 1);
      sample = {inside, excludes_outside && inside != sample.index ? 0 : sample.weight};
      total += sample.weight;
    }
    for (Sample& sample : samples) sample.weight /= total;
    return samples;
  }

  const Call& call_;
  Stretch stretch_;
  Interpolation mode_;
  std::string transformation_;
  std::string rounding_;
};

// The weights at each position sum to 1, so a cropped part keeps its value as the other axes are resized.
template <class T>
Array<T> resize_axis(const Call& call, Array<T> x, const Stretch& stretch) {
  Ints shape = x.shape;
  shape[stretch.axis] = stretch.to;
  call.budget().allow_bytes(byte_size_of(call.tensor(0).type(), shape));
  if (element_count(shape) == 0) return {shape, {}};
  const Sampler sampler(call, stretch);
  const auto outside = static_cast<T>(call.node().attributes().get_or<float>("extrapolation_value", 0));
  std::vector<Samples> all;
  bool moves = stretch.from != stretch.to;
  for (int64_t position = 0; position < stretch.to; ++position) {
    Samples& samples = all.emplace_back(sampler.at(position));
    spend(call, {element_count(shape) / stretch.to, std::ssize(samples)});
    if (samples.empty() && !std::isfinite(outside)) call.not_portable("extrapolating with NaN or infinity");
    const auto is_other = [&](const Sample& sample) { return sample.index != position && sample.weight != 0; };
    moves |= samples.empty() || std::ranges::any_of(samples, is_other);
  }
  if (!moves) return x;
  Array<T> result = blank<T>(call, call.tensor(0).type(), shape);
  const int64_t run = strides_of(shape)[stretch.axis];
  T* to = result.values.data();
  for (size_t first = 0; first < x.values.size(); first += stretch.from * run) {
    const T* from = &x.values[first];
    for (const Samples& samples : all) {
      const T initial = samples.empty() ? outside : -T{};
      if (run == 1) {
        T total = initial;
        for (const auto& [index, weight] : samples) total += static_cast<T>(weight) * from[index];
        *to++ = total;
        continue;
      }
      std::fill_n(to, run, initial);
      for (const auto [index, weight] : samples) {
        for (int64_t k = 0; k < run; ++k) to[k] += static_cast<T>(weight) * from[index * run + k];
      }
      to += run;
    }
  }
  return result;
}

std::vector<Data> run_resize(const Call& call) {
  const Tensor& x = call.tensor(0);
  if (x.count() == 0) throw Unsupported("runtimes disagree on resizing an empty tensor");
  if (is_integer(x.type()) && bit_width(x.type()) == 64) throw Unsupported("it cannot be computed on 64-bit integers");
  const bool mixes = interpolation_of(call.node()) != Interpolation::Nearest;
  if (mixes && !is_float(x.type())) call.not_portable("the rounding of interpolated integers");
  return {with_float_carrier(call, is_float(x.type()) ? x.type() : ElementType::F64, [&]<class T>(T) {
    Array<T> y = mixes && is_float(x.type()) ? load_moderate<T>(call, x) : load<T>(call, x);
    std::vector<Stretch> plan = plan_of(call);
    // The last axis is the slowest to resize, so it comes before the others have grown.
    std::ranges::sort(plan, std::greater(), &Stretch::axis);
    for (const Stretch& stretch : plan) y = resize_axis(call, std::move(y), stretch);
    return store(call, x.type(), y);
  })};
}

}  // namespace

void add_resize_ops(Definitions& all) {
  for (const Name op : {"Resize", "Resize_v10", "Upsample"}) all.push_back({op, infer_resize, run_resize});
}

}  // namespace regraft::ops
