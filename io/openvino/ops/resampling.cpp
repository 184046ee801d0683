#include <algorithm>
#include <cmath>

#include "regraft/io/openvino/ops/table.h"

// Resizing, sampling at given points, and boxes.
namespace regraft::openvino {
namespace {

using enum ElementType;

constexpr std::string_view kCoordinates = "coordinate_transformation_mode";

// New sizes, or factors, for some axes.
struct Resizing {
  Ints axes;
  Value* amounts;
  bool by_sizes;

  // Plugins have kernels only for the spatial axes, so those that stay as they are must not be named.
  void drop_unchanged(Builder& b) {
    const auto sizes = by_sizes ? known_dims(amounts) : std::nullopt;
    const auto factors = !by_sizes && stored_constant(amounts) ? fixed_reals(amounts) : std::vector<double>();
    const auto stays = [&](size_t k) {
      if (sizes && sizes->size() == axes.size()) return (*sizes)[k] == dim_of(b.in(0), axes[k]);
      return factors.size() == axes.size() && factors[k] == 1;
    };
    Ints kept = counting(0, std::ssize(axes));
    std::erase_if(kept, [&](int64_t k) { return axes[k] < 2 && rank_of(b.in(0)) > 2 && stays(k); });
    if (kept.empty() || kept.size() == axes.size()) return;
    axes = permuted(axes, kept);
    amounts = b.pick(amounts, 0, b.list(kept));
  }
};

Value* interpolate(Builder& b, Resizing resizing, const std::string& coordinates, const std::string& nearest) {
  const std::string mode = b.text("mode");
  require(mode == "nearest" || is_float(b.in(0)->element_type()), "runtimes round its integers in different ways");
  resizing.drop_unchanged(b);
  const Ints no_pads(rank_of(b.in(0)));
  return b.layer("Interpolate", 11, {b.in(0), resizing.amounts, b.list(resizing.axes)},
                 {{"mode", mode.ends_with("linear") ? "linear_onnx" : mode},
                  {"shape_calculation_mode", resizing.by_sizes ? "sizes" : "scales"},
                  {kCoordinates, coordinates},
                  {"nearest_mode", nearest},
                  {"antialias", truth(false)},
                  {"pads_begin", no_pads},
                  {"pads_end", no_pads},
                  {"cube_coeff", static_cast<float>(b.real("cubic_coeff_a", -0.75))}});
}

// Where each new position falls on the old axis, given the part of it to take.
Value* cropped_coordinates(Builder& b, Value* old_size, Value* new_size, Value* start, Value* end) {
  const auto less_one = [&](Value* size) { return b.cast(b.sub(size, b.scalar(1)), F32); };
  Value* last = less_one(old_size);
  Value* offsets = b.mul(b.mul(b.cast(b.indices_below(new_size), F32), b.sub(end, start)), last);
  Value* spread = b.add(b.mul(start, last), b.div(offsets, b.op("Max", {less_one(new_size), b.number(F32, 1)})));
  Value* middle = b.mul(b.mul(b.add(start, end), b.number(F32, 0.5)), last);
  return b.where(b.less(b.scalar(1), new_size), spread, middle);
}

Value* sampled(Builder& b, Value* x, int64_t axis, Value* coordinates) {
  Value* half = b.number(F32, 0.5);
  const auto at = [&](Name rounding, Value* place) { return b.pick(x, axis, b.wide(b.op(rounding, {place}))); };
  if (b.text("mode") == "nearest") {
    const std::string nearest = b.text("nearest_mode");
    if (nearest == "round_prefer_floor") return at("Ceil", b.sub(coordinates, half));
    if (nearest == "round_prefer_ceil") return at("Floor", b.add(coordinates, half));
    return at(nearest == "floor" ? "Floor" : "Ceil", coordinates);
  }
  require(b.text("mode") == "linear" && is_float(x->element_type()), "it crops, and is neither nearest nor linear");
  Value* share = b.along(b.cast(b.sub(coordinates, b.op("Floor", {coordinates})), x->element_type()), axis, rank_of(x));
  return b.add(b.mul(at("Floor", coordinates), b.sub(b.like(x, 1), share)), b.mul(at("Ceil", coordinates), share));
}

// No layer crops, so each axis is sampled in turn.
Value* crop_and_resize(Builder& b, const Resizing& resizing) {
  require(resizing.by_sizes, "it crops by scales");
  Value* x = b.in(0);
  Value* region = b.cast(b.in(1), F32);
  Value* is_outside = b.number(Bool, 0);
  const int64_t count = std::ssize(resizing.axes);
  for (int64_t k = 0; k < count; ++k) {
    const int64_t axis = resizing.axes[k];
    // ONNX Runtime takes the batch and the channels of an image whole.
    if (count == 4 && axis < 2 && known_dim(b.pick(resizing.amounts, 0, b.list({k}))) == dim_of(x, axis)) continue;
    const auto entry = [&](Value* list, int64_t index) { return b.pick(list, 0, b.list({index})); };
    Value* old_size = b.size(b.in(0), axis);
    Value* wanted =
        cropped_coordinates(b, old_size, entry(resizing.amounts, k), entry(region, k), entry(region, count + k));
    Value* inside = b.op("Min", {b.op("Max", {wanted, b.number(F32, 0)}), b.cast(b.sub(old_size, b.scalar(1)), F32)});
    x = sampled(b, x, axis, inside);
    is_outside = b.op("Or", {is_outside, b.along(b.op("Not", {b.op("Equal", {wanted, inside})}), axis, rank_of(x))});
  }
  return b.where(is_outside, b.like(x, b.real("extrapolation_value")), x);
}

Results write_resize(Builder& b) {
  const int64_t rank = rank_of(b.in(0));
  const bool by_sizes = b.optional(3) && known_count(b.in(3)) != 0;
  const Resizing resizing{b.has("axes") ? normalize_axes(b.ints("axes"), rank) : counting(0, rank),
                          b.in(by_sizes ? 3 : 2), by_sizes};
  const std::string coordinates = b.text(kCoordinates);
  require(!b.flag("antialias"), "it antialiases");
  require(!b.flag("exclude_outside") || b.text("mode") != "cubic", "it excludes what is outside");
  require(!by_sizes || b.word("keep_aspect_ratio_policy", "stretch") == "stretch", "it keeps the aspect ratio");
  require(coordinates != "half_pixel_symmetric", "its coordinates are {}", coordinates);
  if (coordinates == "tf_crop_and_resize") return crop_and_resize(b, resizing);
  return interpolate(b, resizing, coordinates, b.text("nearest_mode"));
}

Results write_old_resize(Builder& b) {
  return interpolate(b, {counting(0, rank_of(b.in(0))), b.in(1), false}, "asymmetric", "simple");
}

// "simple" rounds down where it enlarges, and up where it shrinks.
std::string nearest_mode(const Builder& b, const Resizing& resizing) {
  std::string mode = b.word("nearest_mode", "round_prefer_floor");
  if (mode != "simple") return mode;
  bool enlarges = false;
  bool shrinks = false;
  const std::vector<double> amounts = fixed_reals(resizing.amounts);
  require(amounts.size() == resizing.axes.size(), "its axes do not fit");
  for (size_t k = 0; k < amounts.size(); ++k) {
    const double before = resizing.by_sizes ? static_cast<double>(fixed_dim(b.in(0), resizing.axes[k])) : 1;
    enlarges |= amounts[k] > before;
    shrinks |= amounts[k] < before;
  }
  require(!enlarges || !shrinks, "it rounds both up and down");
  return shrinks ? "ceil" : "floor";
}

Results read_interpolate(Builder& b) {
  require(b.opset() >= 4, "it is older than opset 4");
  require(all_are(b.ints("pads_begin"), 0) && all_are(b.ints("pads_end"), 0), "it pads");
  const std::string mode = b.word("mode", "");
  const std::string coordinates = b.word(kCoordinates, "half_pixel");
  require(!mode.ends_with("pillow") && !(mode == "linear" && b.flag("antialias")), "it antialiases");
  require(coordinates != "tf_half_pixel_for_nn", "its coordinates are {}", coordinates);
  b.prefer_layer(mode == "linear");
  const bool by_sizes = b.word("shape_calculation_mode", "sizes") == "sizes";
  const bool has_both = b.opset() < 11;
  const Value* axes = b.optional(has_both ? 3 : 2);
  const int64_t rank = rank_of(b.in(0));
  const Resizing resizing{axes ? normalize_axes(fixed_ints(axes), rank) : counting(0, rank),
                          b.in(has_both && !by_sizes ? 2 : 1), by_sizes};
  Attributes attributes{{"mode", mode == "linear_onnx" ? "linear" : mode},
                        {kCoordinates, coordinates},
                        {"cubic_coeff_a", static_cast<float>(b.real("cube_coeff", -0.75))}};
  if (resizing.axes != counting(0, rank)) attributes.set("axes", resizing.axes);
  if (mode == "nearest") attributes.set("nearest_mode", nearest_mode(b, resizing));
  return b.unfolded("Resize",
                    {b.in(0), nullptr, by_sizes ? nullptr : b.cast(resizing.amounts, F32),
                     by_sizes ? b.as_list(resizing.amounts) : nullptr},
                    attributes);
}

Results write_grid_sample(Builder& b) {
  require(rank_of(b.in(0)) == 4, "its rank is not 4");
  return one_to_one(b);
}

Results read_roi_align(Builder& b) { return twin(b, {b.in(0), b.in(1), b.wide(b.in(2))}); }

// The CPU plugin suppresses a box whose overlap equals the threshold, and ONNX keeps it.
Value* overlap_threshold(Builder& b, Value* given) {
  if (!given->constant()) return given;
  constexpr float kLeast = std::numeric_limits<float>::min();
  const auto threshold = static_cast<float>(fixed_real(given));
  if (!is_layer(b.node())) return b.number(F32, std::max(std::nextafter(threshold, 2.0F), kLeast));
  require(threshold > 0, "it suppresses boxes that do not overlap");
  return b.number(F32, threshold > kLeast ? std::min(std::nextafter(threshold, 0.0F), 1.0F) : 0);
}

Values suppression_operands(Builder& b, const Ints& shape) {
  const auto or_else = [&](size_t index, ElementType type, double implied) {
    return b.optional(index) ? b.cast(b.in(index), type) : b.number(type, implied);
  };
  const double no_threshold = is_layer(b.node()) ? 0 : std::numeric_limits<float>::lowest();
  return {b.in(0), b.in(1), b.reshape(or_else(2, I64, 0), shape),
          b.reshape(overlap_threshold(b, or_else(3, F32, 0)), shape), b.reshape(or_else(4, F32, no_threshold), shape)};
}

Results write_suppression(Builder& b) {
  const Values operands = suppression_operands(b, {});
  const Type& indices = b.node().output()->type();
  return b.layers("NonMaxSuppression", 9, operands,
                  {{"box_encoding", b.flag("center_point_box") ? "center" : "corner"},
                   {"sort_result_descending", truth(false)},
                   {"output_type", "i64"}},
                  {indices, Type::tensor(F32, indices.shape), Type::tensor(I64, Shape{1})})[0];
}

Results read_suppression(Builder& b) {
  require(b.opset() >= 5, "it is older than opset 5");
  require(is_zero(b.optional(5)), "it is soft");
  require(!b.flag("sort_result_descending", true), "it sorts across classes");
  const Values operands = suppression_operands(b, {1});
  Value* chosen = b.op("NonMaxSuppression", operands,
                       {{"center_point_box", int64_t{b.word("box_encoding", "corner") == "center"}}});
  const ElementType type = b.element_type("output_type", "i64");
  Value* scores = b.unsqueeze(b.op("GatherND", {b.in(1), chosen}), {1});
  b.prefer_layer(b.wants(1) || b.wants(2));
  return Values{b.cast(chosen, type), b.concat({b.cast(b.slice(chosen, 1, 0, 2), scores->element_type()), scores}, 1),
                b.cast(b.size(chosen, 0), type)};
}

}  // namespace

void add_resampling(Table& table) {
  const std::vector<Setting> grid{{"align_corners", "align_corners", Setting::Flag, "false"},
                                  {"mode",
                                   "mode",
                                   Setting::Choice,
                                   "bilinear",
                                   {{"linear", "bilinear"}, {"nearest", "nearest"}, {"cubic", "bicubic"}}},
                                  {"padding_mode", "padding_mode", Setting::Text, "zeros"}};
  const std::vector<Setting> regions{{"output_height", "pooled_h"},
                                     {"output_width", "pooled_w"},
                                     {"sampling_ratio", "sampling_ratio"},
                                     {"spatial_scale", "spatial_scale", Setting::Real},
                                     {"mode", "mode", Setting::Choice, {}, {{"avg", "avg"}}},
                                     {kCoordinates,
                                      "aligned_mode",
                                      Setting::Choice,
                                      "asymmetric",
                                      {{"half_pixel", "half_pixel_for_nn"}, {"output_half_pixel", "asymmetric"}}}};
  table.append_range(Table{
      {"Resize",
       "Interpolate",
       11,
       {},
       write_resize,
       read_interpolate,
       "antialias; exclude_outside; a kept aspect ratio; half_pixel_symmetric",
       "antialias; pads; tf_half_pixel_for_nn; opsets before 4"},
      written("Resize_v10", "Interpolate", write_old_resize),
      written("Upsample", "Interpolate", write_old_resize),
      {"GridSample", "GridSample", 9, grid, write_grid_sample, {}, "ranks other than 4"},
      {"RoiAlign", "ROIAlign", 9, regions, {}, read_roi_align, "max", "max; half_pixel"},
      {"NonMaxSuppression",
       "NonMaxSuppression",
       9,
       {},
       write_suppression,
       read_suppression,
       {},
       "soft suppression; sorting across classes; opsets before 5"},
  });
}

}  // namespace regraft::openvino
