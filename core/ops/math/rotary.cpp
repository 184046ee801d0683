// RotaryEmbedding.

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

// Which row of the caches each token takes. It broadcasts to [batch, length].
Array<int64_t> cache_rows(const Call& call) {
  const Ints& cache = call.tensor(1).shape();
  require(cache == call.tensor(2).shape() && cache.size() == (call.has(3) ? 2 : 3),
          "the caches must have one shape, of rank 2 with positions and of rank 3 without");
  if (!call.has(3)) {
    spend(call, {cache[0], cache[1]});
    return {{cache[0], cache[1]}, identity_permutation(cache[0] * cache[1])};
  }
  Array<int64_t> rows{call.tensor(3).shape(), call.tensor(3).to_ints()};
  require(rows.shape.size() == 2, "the positions must have rank 2");
  for (int64_t& row : rows.values) {
    require(row >= -cache[0] && row < cache[0], "position {} lies outside the caches", row);
    if (row >= 0) continue;
    call.not_portable("a negative position");
    row += cache[0];
  }
  return rows;
}

template <class T>
Tensor rotate_heads(const Call& call) {
  const Tensor& input = call.tensor(0);
  const bool is_packed = input.rank() == 3;
  Ints shape = input.shape();
  if (is_packed) {
    const auto heads = call.node().attributes().get_or<int64_t>("num_heads", 0);
    require(heads > 0 && shape[2] % heads == 0, "its last axis does not make {} heads", heads);
    shape = {shape[0], shape[1], heads, shape[2] / heads};
  }
  const int64_t width = shape[3];
  const auto given = call.attribute<int64_t>("rotary_embedding_dim");
  const int64_t rotated = given == 0 ? width : given;
  const int64_t half = rotated / 2;
  const Array<int64_t> rows = cache_rows(call);
  const int64_t cache_width = call.tensor(1).shape().back();
  require(half > 0 && rotated % 2 == 0 && rotated <= width && half <= cache_width,
          "it cannot rotate {} of {} elements by {} angles", rotated, width, cache_width);
  const Factor<T> cosines = load_factor<T>(call, call.tensor(1));
  const Factor<T> sines = load_factor<T>(call, call.tensor(2));
  const int64_t step = flag(call.node(), "interleaved") ? 2 : 1;
  const int64_t partner = step == 2 ? 1 : half;
  Array<T> x = load_moderate<T>(call, input);
  Walk walk =
      Walk::broadcasting(is_packed ? Ints{rows.shape[0], rows.shape[1], 1} : Ints{rows.shape[0], 1, rows.shape[1]},
                         {shape[0], shape[1], shape[2]});
  for (size_t at = 0; at < x.values.size(); at += width) {
    const int64_t angles = rows.values[walk.next()] * cache_width;
    for (int64_t k = 0; k < half; ++k) {
      T* pair = &x.values[at + k * step];
      const T real = pair[0];
      const T imaginary = pair[partner];
      pair[0] = real * cosines.values[angles + k] - imaginary * sines.values[angles + k];
      pair[partner] = real * sines.values[angles + k] + imaginary * cosines.values[angles + k];
    }
  }
  return store(call, input.type(), x);
}

std::vector<Data> run_rotary_embedding(const Call& call) {
  const Tensor& x = call.tensor(0);
  require(x.rank() == 3 || x.rank() == 4, "its input must have rank 3 or 4");
  if (x.count() == 0) return {x};
  return {with_float_product_carrier(x.type(), [&]<class T>(T) { return rotate_heads<T>(call); })};
}

}  // namespace

void add_rotary_op(Definitions& all) { all.push_back({"RotaryEmbedding", infer_like_operand, run_rotary_embedding}); }

}  // namespace regraft::ops
