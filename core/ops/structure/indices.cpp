#include "regraft/core/ops/structure/indices.h"

#include <algorithm>

#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {

int64_t normalize_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "index {} is out of range for size {}", index, size);
  return index < 0 ? index + size : index;
}

bool indices_fit(const Value* indices, const Dim& size) {
  const auto listed = known_dims(indices);
  const auto fits = [&](const Dim& index) { return provably_less(index, size) && provably_less_equal(-size, index); };
  return listed && std::ranges::all_of(*listed, fits);
}

Runs element_runs(const Ints& shape, const Tensor& indices, int64_t axis) {
  require(indices.rank() == shape.size(), "the indices have rank {}, and the data {}", indices.rank(), shape.size());
  axis = normalize_axis(axis, shape.size());
  const Ints& sizes = indices.shape();
  for (int64_t k = 0; k < std::ssize(shape); ++k) {
    require(k == axis || sizes[k] <= shape[k], "the indices are longer than the data along axis {}", k);
  }
  Ints strides = strides_of(shape);
  const int64_t step = std::exchange(strides[axis], 0);
  Runs runs{indices.to_ints()};
  Ints position(shape.size());
  int64_t base = 0;
  for (int64_t& entry : runs.offsets) {
    entry = base + normalize_index(entry, shape[axis]) * step;
    for (size_t k = position.size(); k-- > 0;) {
      base += strides[k];
      if (++position[k] < sizes[k]) break;
      base -= std::exchange(position[k], 0) * strides[k];
    }
  }
  return runs;
}

Shape tuple_runs_shape(const Shape& data, const Shape& indices, int64_t batch_axes) {
  require(batch_axes >= 0 && batch_axes < std::ssize(indices), "the indices need an axis after the batch axes");
  const int64_t depth = *indices.back().constant();
  require(depth >= 0 && depth <= std::ssize(data) - batch_axes, "{} coordinates are too many for the data", depth);
  Shape shape(indices.begin(), indices.end() - 1);
  shape.append_range(std::span(data).subspan(batch_axes + depth));
  return shape;
}

Runs tuple_runs(const Call& call, const Ints& shape, const Tensor& indices, int64_t batch_axes) {
  const std::span sizes(indices.shape());
  if (!std::ranges::equal(sizes.first(batch_axes), std::span(shape).first(batch_axes))) {
    throw Unsupported("the batch axes of the data and the indices differ");
  }
  const int64_t depth = sizes.back();
  const int64_t count = element_count(sizes.first(sizes.size() - 1));
  const int64_t per_batch = element_count(sizes.subspan(batch_axes, sizes.size() - 1 - batch_axes));
  // Otherwise the indices, which are there already, are the longer list.
  if (depth == 0) reserve_work(call, count);
  const Ints coordinates = indices.to_ints();
  Runs runs{Ints(count), element_count(std::span(shape).subspan(batch_axes + depth))};
  for (int64_t tuple = 0; tuple < count; ++tuple) {
    int64_t run = tuple / per_batch;
    for (int64_t k = 0; k < depth; ++k) {
      run = run * shape[batch_axes + k] + normalize_index(coordinates[tuple * depth + k], shape[batch_axes + k]);
    }
    runs.offsets[tuple] = run * runs.length;
  }
  return runs;
}

}  // namespace regraft::ops
