// Pools, global ones included, and MaxUnpool.

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/math/window.h"

namespace regraft::ops {
namespace {

using enum ElementType;

enum class Pool { Max, Average, Lp };

bool is_global(const Node& node) { return node.op().text().starts_with("Global"); }

Window window_of(const Node& node, size_t rank) {
  const auto& kernel = node.attribute<Ints>("kernel_shape");
  require(kernel.size() + 2 == rank, "'kernel_shape' does not fit an input of rank {}", rank);
  return {node, kernel};
}

// Older opsets keep a last window that starts in the padding, which ONNX Runtime never does. Unless `as_newest` is
// set, the size is unknown where that matters.
Dim pooled_size(const Node& node, const Window& window, size_t axis, const Dim& size, bool as_newest) {
  const Slide& slide = window[axis];
  // ONNX Runtime pads as if there were no dilation.
  if (window.pads_to_same()) return slide.reach() == slide.kernel ? ceil_div(size, slide.stride) : Dim::unknown();
  const Dim travel = slide.travel(size);
  const Dim whole_steps = truncating_div(travel, slide.stride);
  if (!flag(node, "ceil_mode")) return whole_steps + 1;
  const Dim steps = ceil_div(travel, slide.stride);
  if (window.padding() == Padding::Valid && steps != whole_steps) return Dim::unknown();
  if (slide.pad_end + slide.stride <= slide.reach() || provably_less(steps * slide.stride, size + slide.pad_begin)) {
    return steps + 1;
  }
  return as_newest ? steps : Dim::unknown();
}

Shape pooled_shape(const Node& node, const Shape& x, bool as_newest) {
  if (is_global(node)) return reduced_shape(x, axes_from(2, x.size()), true);
  const Window window = window_of(node, x.size());
  Shape shape = x;
  for (size_t k = 0; k < window.rank(); ++k) shape[k + 2] = pooled_size(node, window, k, x[k + 2], as_newest);
  return shape;
}

void infer_pool(const Node& node, std::span<Facts> outputs) {
  for (size_t k = 0; k < outputs.size(); ++k) outputs[k].type = Type::tensor(k == 0 ? operand_type(node, 0) : I64);
  std::optional<Shape> x = operand_shape(node, 0);
  if (!x && is_global(node)) return;
  if (!x) x.emplace(node.attribute<Ints>("kernel_shape").size() + 2, Dim::unknown());
  const Shape shape = pooled_shape(node, *x, false);
  for (Facts& output : outputs) output.type.shape = shape;
}

bool pool_can_fail(const Node& node) {
  const auto& x = operand_shape(node, 0);
  const auto is_positive = [](const Dim& size) { return provably_less(0, size); };
  return !x || x->size() < 3 || x->size() > 5 || !std::ranges::all_of(std::span(*x).subspan(1), is_positive) ||
         !std::ranges::all_of(spatial_sizes(pooled_shape(node, *x, false)), is_positive);
}

Dim pool_cost(const Node& node) {
  const auto& positions = is_global(node) ? operand_shape(node, 0) : node.output()->shape();
  if (!positions) return Dim::unknown();
  return product(*positions) * product(to_shape(node.attributes().get_or<Ints>("kernel_shape", {})));
}

// The first of the largest taps.
int64_t largest_tap(std::span<const double> plane, const Ints& taps) {
  int64_t best = -1;
  for (const int64_t tap : taps) {
    if (tap >= 0 && (best < 0 || plane[tap] > plane[best])) best = tap;
  }
  return best;
}

double average(std::span<const double> plane, const Ints& taps, bool counts_padding) {
  double total = 0;
  int64_t count = 0;
  for (const int64_t tap : taps) {
    if (tap >= 0) total += plane[tap];
    count += tap >= 0 || (counts_padding && tap == Window::kInPadding);
  }
  return total / static_cast<double>(count);
}

double norm(std::span<const double> plane, const Ints& taps, double power) {
  double total = 0;
  for (const int64_t tap : taps) total += tap >= 0 ? std::pow(std::abs(plane[tap]), power) : 0;
  return std::pow(total, 1 / power);
}

Window placed_window(const Call& call, const Ints& sizes) {
  if (is_global(call.node())) return {call.node(), sizes};
  Window window = window_of(call.node(), sizes.size() + 2);
  window.pad_for(call, sizes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (provably_less(window[axis].travel(sizes[axis]), 0)) call.not_portable("a window larger than the padded input");
  }
  return window;
}

// Turns offsets into a plane into positions in the whole input.
void finish_indices(const Node& node, const Ints& sizes, int64_t per_plane, Ints& indices) {
  const Ints reversed = strides_of(Ints(sizes.rbegin(), sizes.rend()));
  const Walk order(sizes, flag(node, "storage_order") ? Ints(reversed.rbegin(), reversed.rend()) : strides_of(sizes));
  const int64_t area = element_count(sizes);
  for (int64_t k = 0; k < std::ssize(indices); ++k) indices[k] = k / per_plane * area + order.offset_at(indices[k]);
}

std::vector<Data> pool(const Call& call, Pool kind) {
  const Node& node = call.node();
  const Tensor& x = call.tensor(0);
  const Ints sizes = spatial_sizes(x.shape());
  const auto shape = to_ints(pooled_shape(node, to_shape(x.shape()), true));
  if (!shape || x.count() == 0) throw Unsupported("runtimes disagree on the size of its result");
  const Window window = placed_window(call, sizes);
  Array<double> y = blank<double>(call, x.type(), *shape);
  const bool has_indices = kind == Pool::Max && node.outputs().size() > 1;
  Array<int64_t> indices = blank<int64_t>(call, I64, has_indices ? *shape : Ints{0});
  spend(call, {std::ssize(y.values), element_count(window.kernel())});
  const bool is_bytes = kind == Pool::Max && is_integer(x.type()) && bit_width(x.type()) == 8;
  Rows<double> planes(is_bytes ? load<double>(call, x) : load_moderate(call, x), axes_from(2, x.rank()));
  const bool counts_padding = flag(node, "count_include_pad");
  const auto power = static_cast<double>(node.attributes().get_or<int64_t>("p", 2));
  const int64_t per_plane = element_count(spatial_sizes(*shape));
  Ints taps;
  Walk walk(spatial_sizes(*shape));
  for (int64_t at = 0; at < per_plane; ++at, walk.next()) {
    window.locate_taps(walk.position(), sizes, taps);
    if (std::ranges::max(taps) < 0) throw Unsupported("a window covers nothing but padding");
    for (int64_t plane = 0, k = at; plane < planes.count(); ++plane, k += per_plane) {
      if (has_indices) indices.values[k] = largest_tap(planes[plane], taps);
      y.values[k] = kind == Pool::Max       ? planes[plane][largest_tap(planes[plane], taps)]
                    : kind == Pool::Average ? average(planes[plane], taps, counts_padding)
                                            : norm(planes[plane], taps, power);
    }
  }
  finish_indices(node, sizes, per_plane, indices.values);
  return {store(call, x.type(), y), store(call, I64, indices)};
}

std::vector<Data> run_unpool(const Call& call) {
  const Tensor& x = call.tensor(0);
  require(call.tensor(1).shape() == x.shape(), "the indices must have the input's shape");
  const Window window = window_of(call.node(), x.rank());
  Ints shape = x.shape();
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Slide& slide = window[axis];
    shape[axis + 2] = element_count({{shape[axis + 2], slide.stride}}) - slide.stride + slide.kernel - slide.pad_begin -
                      slide.pad_end;
  }
  if (call.has(2) && call.tensor(2).to_ints() != shape) {
    call.not_portable("what the indices mean in a result of another shape");
    shape = call.tensor(2).to_ints();
  }
  Array<double> y = blank<double>(call, x.type(), shape);
  const Array<double> values = load<double>(call, x);
  auto value = values.values.begin();
  for (const int64_t index : call.tensor(1).to_ints()) {
    require(index >= 0 && index < std::ssize(y.values), "index {} lies outside the result", index);
    y.values[index] = *value++;
  }
  return {store(call, x.type(), y)};
}

template <Pool kind>
void add_pool(Definitions& all, const std::string& op) {
  const auto kernel = [](const Call& call) { return pool(call, kind); };
  for (const Name name : {op, "Global" + op}) all.push_back({name, infer_pool, kernel, pool_can_fail, pool_cost});
}

}  // namespace

void add_pool_ops(Definitions& all) {
  add_pool<Pool::Max>(all, "MaxPool");
  add_pool<Pool::Average>(all, "AveragePool");
  add_pool<Pool::Lp>(all, "LpPool");
  all.push_back({.op = "MaxUnpool", .kernel = run_unpool});
}

}  // namespace regraft::ops
