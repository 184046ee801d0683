// Pools over regions of interest: RoiAlign and MaxRoiPool.

#include <algorithm>
#include <cmath>
#include <limits>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/interpolation.h"
#include "regraft/core/ops/math/matrix.h"

namespace regraft::ops {
namespace {

// What one bin takes along one axis. An average is over `count` points, which may be fewer or more than the samples.
struct Bin {
  Samples samples;
  int64_t count = 1;
};

// A region's sides are in the input's pixels.
class RoiAlignBins {
 public:
  explicit RoiAlignBins(const Call& call) : call_(call), ratio_(call.attribute<int64_t>("sampling_ratio")) {
    const auto& mode = call.attribute<std::string>("coordinate_transformation_mode");
    require(mode == "half_pixel" || mode == "output_half_pixel", "'{}' is not a transformation of coordinates", mode);
    require(ratio_ >= 0, "the sampling ratio is negative");
    is_centered_ = mode == "half_pixel";
  }

  Bin operator()(float start, float end, int64_t size, int64_t bin, int64_t bins) const {
    const float shift = is_centered_ ? 0.5F : 0;
    const float extent = (end - shift) - (start - shift);
    const float width = (is_centered_ ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins);
    const int64_t points = ratio_ > 0 ? ratio_ : std::max<int64_t>(0, std::llrint(std::ceil(width)));
    call_.budget().spend(points);
    Bin result{.count = points};
    for (int64_t k = 0; k < points; ++k) {
      const float at = start - shift + bin * width + (k + 0.5F) * width / points;
      if (at < -1 || at > size) {
        result.samples.push_back({0, 0});
        continue;
      }
      const double inside = std::clamp<double>(at, 0, size - 1);
      const auto low = static_cast<int64_t>(inside);
      result.samples.push_back({low, 1 - (inside - low)});
      result.samples.push_back({std::min(low + 1, size - 1), inside - low});
    }
    return result;
  }

 private:
  const Call& call_;
  int64_t ratio_;
  bool is_centered_ = false;
};

Bin whole_pixels(float start, float end, int64_t size, int64_t bin, int64_t bins) {
  const int64_t first = std::llround(start);
  const float width = static_cast<float>(std::max<int64_t>(std::llround(end) - first + 1, 1)) / bins;
  const auto edge = [&](float at) { return std::clamp<int64_t>(first + std::llrint(at), 0, size); };
  Bin result;
  for (int64_t k = edge(std::floor(bin * width)); k < edge(std::ceil((bin + 1) * width)); ++k) {
    result.samples.push_back({k, 1});
  }
  return result;
}

// The largest is that of the weighted pixels, as in ONNX Runtime.
template <class T>
T pool_bin(const T* plane, int64_t width, const Bin& rows, const Bin& columns, bool averages) {
  if (rows.samples.empty() || columns.samples.empty()) return 0;
  double total = averages ? 0 : -std::numeric_limits<double>::infinity();
  for (const Sample& row : rows.samples) {
    for (const Sample& column : columns.samples) {
      const double term = row.weight * column.weight * plane[row.index * width + column.index];
      total = averages ? total + term : std::max(total, term);
    }
  }
  return static_cast<T>(averages ? total / static_cast<double>(rows.count * columns.count) : total);
}

// Each row of the regions ends in x1, y1, x2 and y2.
template <class T, class MakeBin>
Tensor pool_regions(const Call& call, const Ints& images, const Ints& bins, bool averages, const MakeBin& make_bin) {
  const Factor<T> x = load_factor<T>(call, call.tensor(0));
  require(x.shape.size() == 4 && x.shape[2] > 0 && x.shape[3] > 0, "its input must be a batch of images with pixels");
  require(bins.size() == 2 && bins[0] > 0 && bins[1] > 0, "its result needs a positive height and width");
  const Array<float> regions = load<float>(call, call.tensor(1));
  const float scale = call.attribute<float>("spatial_scale");
  const int64_t channels = x.shape[1];
  Array<T> y = blank<T>(call, call.tensor(0).type(), {std::ssize(images), channels, bins[0], bins[1]});
  T* to = y.values.data();
  for (int64_t region = 0; region < std::ssize(images) && channels > 0; ++region) {
    require(images[region] >= 0 && images[region] < x.shape[0], "there is no image {}", images[region]);
    const float* corners = &regions.values[(region + 1) * regions.shape[1] - 4];
    std::vector<Bin> along[2];
    Ints work{channels, 0, 0};
    for (const int axis : {0, 1}) {
      const float start = corners[1 - axis] * scale;
      const float end = corners[3 - axis] * scale;
      if (!(std::abs(start) + std::abs(end) < 1e7F)) throw Unsupported("a region lies too far outside");
      for (int64_t k = 0; k < bins[axis]; ++k) {
        work[1 + axis] +=
            std::ssize(along[axis].emplace_back(make_bin(start, end, x.shape[2 + axis], k, bins[axis])).samples);
      }
    }
    spend(call, work);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const T* plane = &x.values[(images[region] * channels + channel) * x.shape[2] * x.shape[3]];
      for (const Bin& rows : along[0]) {
        for (const Bin& columns : along[1]) *to++ = pool_bin(plane, x.shape[3], rows, columns, averages);
      }
    }
  }
  return store(call, call.tensor(0).type(), y);
}

std::vector<Data> run_roi_align(const Call& call) {
  const Ints images = call.tensor(2).to_ints();
  require(call.tensor(1).shape() == Ints{std::ssize(images), 4}, "the regions must have shape [{}, 4]", images.size());
  const auto& mode = call.attribute<std::string>("mode");
  require(mode == "avg" || mode == "max", "the mode must be avg or max, not '{}'", mode);
  if (mode == "max") call.not_portable("the largest of interpolated pixels");
  const Ints bins{call.attribute<int64_t>("output_height"), call.attribute<int64_t>("output_width")};
  return {with_float_product_carrier(call.tensor(0).type(), [&]<class T>(T) {
    return pool_regions<T>(call, images, bins, mode == "avg", RoiAlignBins(call));
  })};
}

std::vector<Data> run_max_roi_pool(const Call& call) {
  const Tensor& regions = call.tensor(1);
  require(regions.rank() == 2 && regions.shape()[1] == 5, "each region must have five numbers");
  const std::vector<int64_t> numbers = load<int64_t>(call, regions).values;
  Ints images;
  for (size_t k = 0; k < numbers.size(); k += 5) images.push_back(numbers[k]);
  return {with_float_product_carrier(call.tensor(0).type(), [&]<class T>(T) {
    return pool_regions<T>(call, images, call.attribute<Ints>("pooled_shape"), false, whole_pixels);
  })};
}

}  // namespace

void add_region_ops(Definitions& all) {
  all.push_back({.op = "RoiAlign", .kernel = run_roi_align});
  all.push_back({.op = "MaxRoiPool", .kernel = run_max_roi_pool});
}

}  // namespace regraft::ops
