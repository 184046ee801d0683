// GridSample, and AffineGrid, which makes its grids.

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/interpolation.h"
#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/math/window.h"

namespace regraft::ops {
namespace {

Shape sampled_shape(const Shape& x, const Shape& grid) {
  require(x.size() > 2 && grid.size() == x.size() && !provably_different(grid.back(), std::ssize(x) - 2) &&
              !provably_different(grid[0], x[0]),
          "the grid does not fit the input");
  Shape shape{x[0], x[1]};
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
  return shape;
}

void infer_grid_sample(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(operand_type(node, 0));
  const auto& x = operand_shape(node, 0);
  const auto& grid = operand_shape(node, 1);
  if (x && grid) outputs[0].type.shape = sampled_shape(*x, *grid);
}

class GridSampler {
 public:
  explicit GridSampler(const Call& call)
      : call_(call),
        mode_(interpolation_of(call.node())),
        padding_(call.attribute<std::string>("padding_mode")),
        aligns_corners_(flag(call.node(), "align_corners")) {
    require(padding_ == "zeros" || padding_ == "border" || padding_ == "reflection", "'{}' is not a kind of padding",
            padding_);
  }

  // Offsets into one channel. A point lists its coordinates from the last axis to the first.
  // They last until the next call.
  const Samples& at(std::span<const double> point, const Ints& sizes) {
    all_.assign(1, {0, 1});
    for (size_t axis = 0; axis < sizes.size(); ++axis, all_.swap(next_)) {
      next_.clear();
      sample_axis(point[sizes.size() - 1 - axis], sizes[axis], along_axis_);
      for (const Sample& inner : along_axis_) {
        for (const Sample& outer : all_)
          next_.push_back({outer.index * sizes[axis] + inner.index, outer.weight * inner.weight});
      }
      call_.budget().spend(std::ssize(next_));
    }
    return all_;
  }

 private:
  template <class T>
  T pixel_of(T normalized, int64_t size) const {
    return aligns_corners_ ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
  }

  int64_t reflected(int64_t index, int64_t size) const {
    const int64_t period = aligns_corners_ ? 2 * size - 2 : 2 * size;
    if (period == 0) return 0;
    const int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - !aligns_corners_;
  }

  void sample_axis(double normalized, int64_t size, Samples& samples) const {
    if (!(std::abs(normalized) * static_cast<double>(size) < 1e9))
      throw Unsupported("a coordinate lies too far outside");
    const double pixel = pixel_of(normalized, size);
    if (mode_ == Interpolation::Nearest) {
      const int64_t index = std::llrint(pixel_of(static_cast<float>(normalized), size));
      if (index != std::llrint(pixel)) call_.not_portable("a coordinate between two neighbours");
      samples = {{index, 1}};
    } else {
      sample_around(samples, pixel, mode_, -0.75);
    }
    if (mode_ == Interpolation::Cubic && padding_ == "border" && std::abs(normalized) > 1) {
      call_.not_portable("cubic sampling beyond the border");
    }
    if (padding_ == "zeros")
      std::erase_if(samples, [&](const Sample& near) { return near.index < 0 || near.index >= size; });
    for (Sample& near : samples) {
      near.index =
          padding_ == "reflection" ? reflected(near.index, size) : std::clamp<int64_t>(near.index, 0, size - 1);
    }
  }

  const Call& call_;
  Interpolation mode_;
  std::string padding_;
  bool aligns_corners_;
  Samples all_, next_, along_axis_;
};

std::vector<Data> run_grid_sample(const Call& call) {
  const Tensor& x = call.tensor(0);
  const Tensor& grid = call.tensor(1);
  Array<double> y = blank<double>(call, x.type(), *to_ints(sampled_shape(to_shape(x.shape()), to_shape(grid.shape()))));
  if (y.values.empty()) return {store(call, x.type(), y)};
  require(x.count() > 0, "there is nothing to sample");
  GridSampler sampler(call);
  const Ints sizes = spatial_sizes(x.shape());
  Rows<double> planes(load_moderate(call, x), axes_from(2, x.rank()));
  Rows<double> points(load_moderate(call, grid), {normalize_axis(-1, grid.rank())});
  const int64_t channels = x.shape()[1];
  const int64_t area = points.count() / x.shape()[0];
  for (int64_t point = 0; point < area * x.shape()[0]; ++point) {
    const Samples& samples = sampler.at(points[point], sizes);
    call.budget().spend(channels * std::ssize(samples));
    for (int64_t channel = 0; channel < channels; ++channel) {
      const std::span<const double> plane = planes[point / area * channels + channel];
      double total = 0;
      for (const auto& [index, weight] : samples) total += weight * plane[index];
      y.values[(point / area * channels + channel) * area + point % area] = total;
    }
  }
  return {store(call, x.type(), y)};
}

std::vector<Data> run_affine_grid(const Call& call) {
  const Array<double> theta = load_moderate(call, call.tensor(0));
  const Ints image = call.tensor(1).to_ints();
  const Ints sizes = spatial_sizes(image);
  const int64_t rank = std::ssize(sizes);
  require(theta.shape == Ints{image[0], rank, rank + 1}, "theta must have shape [{}, {}, {}]", image[0], rank,
          rank + 1);
  const bool aligns_corners = flag(call.node(), "align_corners");
  if (aligns_corners && std::ranges::contains(sizes, 1)) call.not_portable("where the corners of one pixel lie");
  Ints shape = sizes;
  shape.insert(shape.begin(), image[0]);
  shape.push_back(rank);
  Array<double> grid = blank<double>(call, call.tensor(0).type(), shape);
  Walk walk(shape);
  for (double& value : grid.values) {
    const Ints& at = walk.position();
    const double* row = &theta.values[(at[0] * rank + at.back()) * (rank + 1)];
    value = row[rank];
    for (int64_t axis = 0; axis < rank; ++axis) {
      const double twice = 2.0 * at[axis + 1];
      value += row[rank - 1 - axis] *
               (aligns_corners ? twice / std::max<int64_t>(sizes[axis] - 1, 1) - 1 : (twice + 1) / sizes[axis] - 1);
    }
    walk.next();
  }
  return {store(call, call.tensor(0).type(), grid)};
}

}  // namespace

void add_grid_sample_ops(Definitions& all) {
  all.push_back({"GridSample", infer_grid_sample, run_grid_sample});
  all.push_back({.op = "AffineGrid", .kernel = run_affine_grid});
}

}  // namespace regraft::ops
