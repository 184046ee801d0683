// ScatterElements, Scatter, ScatterND and TensorScatter.
#include <algorithm>
#include <cmath>

#include "regraft/core/ops/structure/indices.h"
#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

enum class Reduction { None, Add, Multiply, Max, Min };

Reduction reduction_of(const Node& node) {
  constexpr std::string_view kNames[] = {"none", "add", "mul", "max", "min"};
  const auto name = node.attributes().get_or<std::string>("reduction", "none");
  const auto* found = std::ranges::find(kNames, name);
  require(found != std::end(kNames), "there is no reduction '{}'", name);
  return static_cast<Reduction>(found - kNames);
}

template <class T>
T reduced(Reduction reduction, T old, T update) {
  switch (reduction) {
    case Reduction::Add: return old + update;
    case Reduction::Multiply: return old * update;
    case Reduction::Max: return old > update ? old : update;
    default: return old < update ? old : update;
  }
}

uint64_t reduced_bits(const Call& call, Reduction reduction, ElementType type, uint64_t old, uint64_t update) {
  const bool compares = reduction == Reduction::Max || reduction == Reduction::Min;
  if (is_float(type)) {
    const double a = decode_float(type, old);
    const double b = decode_float(type, update);
    if (compares && std::isunordered(a, b)) call.not_portable("the greater or lesser of NaN and a number");
    return encode_float(type, reduced(reduction, a, b));
  }
  // With their sign bits flipped, signed integers compare as unsigned ones.
  const uint64_t flip = compares && is_signed_integer(type) ? uint64_t{1} << (bit_width(type) - 1) : 0;
  const uint64_t bits = reduced(reduction, old ^ flip, update ^ flip) ^ flip;
  return type == ElementType::Bool ? bits != 0 : bits;
}

void overwrite(const Call& call, Mover& result, const Runs& runs, const Tensor& updates) {
  if (updates.count() == 0) return;
  const Source source(updates);
  std::vector<bool> is_written(result.count() / runs.length);
  for (int64_t k = 0; k < std::ssize(runs.offsets); ++k) {
    if (is_written[runs.offsets[k] / runs.length]) call.not_portable("which of two updates of one element is kept");
    is_written[runs.offsets[k] / runs.length] = true;
    result.copy(runs.offsets[k], source, k * runs.length, runs.length);
  }
}

void accumulate(const Call& call, Mover& result, const Runs& runs, const Tensor& updates) {
  const Reduction reduction = reduction_of(call.node());
  const ElementType type = updates.type();
  if (!is_float(type) && !is_integer(type) && type != ElementType::Bool) {
    throw Unsupported(str("reductions of {} are not implemented", name_of(type)));
  }
  const int width = bit_width(type);
  const Bytes bytes = updates.bytes();
  for (int64_t k = 0; k < updates.count(); ++k) {
    const int64_t at = runs.offsets[k / runs.length] + k % runs.length;
    const uint64_t old = load_bits(result.data(), width, at);
    store_bits(result.data(), width, at, reduced_bits(call, reduction, type, old, load_bits(bytes.data(), width, k)));
  }
}

Tensor scatter_runs(const Call& call, const Runs& runs) {
  const Tensor& updates = call.tensor(2);
  require(updates.type() == call.tensor(0).type(), "the updates and the data differ in type");
  call.budget().spend(updates.count());
  Mover result(call, call.tensor(0));
  (reduction_of(call.node()) == Reduction::None ? overwrite : accumulate)(call, result, runs, updates);
  return std::move(result).finish();
}

void infer_scatter(const Node& node, std::span<Facts> out) {
  infer_like_input(node, out);
  if (reduction_of(node) == Reduction::None) trace_contents(node, out, {0, 2});
}

std::vector<Data> run_scatter_elements(const Call& call) {
  const Tensor& indices = call.tensor(1);
  require(indices.shape() == call.tensor(2).shape(), "the updates and the indices differ in shape");
  return {scatter_runs(call, element_runs(call.tensor(0).shape(), indices, call.attribute<int64_t>("axis")))};
}

std::vector<Data> run_scatter_nd(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Tensor& indices = call.tensor(1);
  const Ints expected = fixed(tuple_runs_shape(shape_of(data), shape_of(indices), 0));
  const Ints& given = call.tensor(2).shape();
  if (given != expected) fail("the updates have shape [{}] instead of [{}]", join(given), join(expected));
  return {scatter_runs(call, tuple_runs(call, data.shape(), indices, 0))};
}

// Where each sample's update starts along an axis of `capacity`.
Ints write_positions(const Call& call, int64_t capacity, int64_t length) {
  const auto& mode = call.attribute<std::string>("mode");
  require(mode == "linear" || mode == "circular", "the mode must be linear or circular, not '{}'", mode);
  require(length <= capacity, "the update is longer than the cache");
  if (!call.has(2)) return {};
  Ints starts = list_operand(call, 2);
  require(std::ssize(starts) == call.tensor(0).shape()[0], "there must be one write index for each sample");
  for (const int64_t start : starts) {
    require(start >= 0 && (mode == "circular" || start <= capacity - length), "write index {} is out of range", start);
  }
  return starts;
}

std::vector<Data> run_tensor_scatter(const Call& call) {
  const Tensor& cache = call.tensor(0);
  const Tensor& update = call.tensor(1);
  const int64_t axis = normalize_axis(call.attribute<int64_t>("axis"), cache.rank());
  require(axis > 0 && update.rank() == cache.rank(), "the axis is the batch axis, or the operands differ in rank");
  Ints fitting = update.shape();
  const int64_t capacity = cache.shape()[axis];
  const int64_t length = std::exchange(fitting[axis], capacity);
  require(fitting == cache.shape(), "the update and the cache differ on another axis");
  const Ints starts = write_positions(call, capacity, length);
  const int64_t run = strides_of(fitting)[axis];
  const Source source(update);
  Mover result(call, cache);
  for (int64_t from = 0; from < update.count(); from += run) {
    const int64_t start = starts.empty() ? 0 : starts[from / (update.count() / fitting[0])];
    const int64_t position = (start % capacity + from / run % length) % capacity;
    result.copy((from / run / length * capacity + position) * run, source, from, run);
  }
  return {std::move(result).finish()};
}

}  // namespace

void add_scatter_ops(Definitions& all) {
  all.push_back({"ScatterElements", infer_scatter, run_scatter_elements});
  all.push_back({"Scatter", infer_scatter, run_scatter_elements});
  all.push_back({"ScatterND", infer_scatter, run_scatter_nd});
  all.push_back({"TensorScatter", infer_like_input, run_tensor_scatter});
}

}  // namespace regraft::ops
