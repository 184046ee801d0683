// Ops whose result's size depends on their operand's elements: NonZero, Compress and Unique.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

// Integers that compare as the elements do, with 0 for zero and for the empty string.
Ints keys_of(const Call& call, const Tensor& tensor) {
  call.budget().spend(tensor.count());
  Ints keys;
  keys.reserve(tensor.count());
  if (tensor.type() == ElementType::String) {
    std::vector<std::string_view> sorted{""};
    sorted.append_range(tensor.strings());
    std::ranges::sort(sorted);
    for (const std::string_view text : tensor.strings())
      keys.push_back(std::ranges::lower_bound(sorted, text) - sorted.begin());
  } else if (is_float(tensor.type())) {
    for (const double value : tensor.to_doubles()) {
      if (std::isnan(value) && call.node().is("Unique")) call.not_portable("the order of NaN");
      const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
      keys.push_back(value < 0 ? -magnitude : magnitude);
    }
  } else if (is_integer(tensor.type()) || tensor.type() == ElementType::Bool) {
    keys = tensor.to_ints();
  } else {
    throw Unsupported(str("comparing {} is not implemented", name_of(tensor.type())));
  }
  return keys;
}

Ints nonzero_positions(const Call& call, const Tensor& tensor) {
  const Ints keys = keys_of(call, tensor);
  Ints positions;
  for (int64_t k = 0; k < std::ssize(keys); ++k) {
    if (keys[k] != 0) positions.push_back(k);
  }
  return positions;
}

// For a scalar, ONNX Runtime gives one row and the spec none.
void infer_nonzero(const Node& node, std::span<Facts> out) {
  const auto rank = static_cast<int64_t>(required_operand(node, 0).rank().value_or(0));
  out[0].type = Type::tensor(ElementType::I64, Shape{rank > 0 ? rank : Dim::unknown(), Dim::unknown()});
}

std::vector<Data> run_nonzero(const Call& call) {
  const Tensor& data = call.tensor(0);
  if (data.rank() == 0) call.not_portable("the rank of a scalar's positions");
  const Ints shape = data.rank() == 0 ? Ints{1} : data.shape();
  const Ints strides = strides_of(shape);
  const Ints positions = nonzero_positions(call, data);
  TensorBuffer result = call.allocate(ElementType::I64, {std::ssize(shape), std::ssize(positions)});
  auto next = result.as<int64_t>().begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (const int64_t position : positions) *next++ = position / strides[axis] % shape[axis];
  }
  return {std::move(result).finish()};
}

// Compress and Unique select along their axis, or with none among all elements.
void infer_selected(const Node& node, std::span<Facts> out) {
  const Shape* input = inherit_element_type(node, out.first(1));
  const int64_t* axis = node.attributes().find<int64_t>("axis");
  if (!axis) out[0].type.shape = unknown_sizes(1);
  if (axis && input) out[0].type.shape.emplace(*input)[normalize_axis(*axis, input->size())] = Dim::unknown();
}

std::pair<Tensor, int64_t> data_and_axis(const Call& call) {
  const Tensor& data = call.tensor(0);
  if (const int64_t* axis = call.node().attributes().find<int64_t>("axis"))
    return {data, normalize_axis(*axis, data.rank())};
  return {data.reshaped({data.count()}), 0};
}

std::vector<Data> run_compress(const Call& call) {
  const auto [data, axis] = data_and_axis(call);
  Ints positions = nonzero_positions(call, call.tensor(1));
  if (std::erase_if(positions, [&](int64_t position) { return position >= data.shape()[axis]; }) > 0) {
    call.not_portable("a condition that is longer than the axis");
  }
  return {slices_at(call, data, axis, positions)};
}

void infer_unique(const Node& node, std::span<Facts> out) {
  for (Facts& list : out.subspan(1)) list.type = Type::tensor(ElementType::I64, unknown_sizes(1));
  infer_selected(node, out);
}

// The positions along the axis of each set of equal slices, with the sets in the slices' order.
std::vector<Ints> equal_slices(const Call& call, const Tensor& data, int64_t axis) {
  constexpr int64_t kWorkPerSlice = 32;
  const int64_t length = data.shape()[axis];
  const int64_t run = strides_of(data.shape())[axis];
  reserve_work(call, length);
  call.budget().spend(length * kWorkPerSlice);
  // As unsigned, a u64 that wrapped to a negative key comes last.
  const int64_t flip = data.type() == ElementType::U64 ? std::numeric_limits<int64_t>::min() : 0;
  const Ints keys = keys_of(call, data);
  std::vector<Ints> slices(length);
  for (int64_t k = 0; k < std::ssize(keys); ++k) slices[k / run % length].push_back(keys[k] ^ flip);
  std::map<Ints, Ints> positions;
  for (int64_t k = 0; k < length; ++k) positions[std::move(slices[k])].push_back(k);
  std::vector<Ints> sets;
  sets.reserve(positions.size());
  for (auto& [slice, set] : positions) sets.push_back(std::move(set));
  return sets;
}

std::vector<Data> run_unique(const Call& call) {
  const auto [data, axis] = data_and_axis(call);
  if (data.count() == 0 && data.shape()[axis] > 0) call.not_portable("whether empty slices are equal");
  std::vector<Ints> sets = equal_slices(call, data, axis);
  if (call.attribute<int64_t>("sorted") == 0) std::ranges::sort(sets);
  Ints firsts;
  Ints counts;
  Ints set_of(data.shape()[axis]);
  for (const Ints& set : sets) {
    for (const int64_t position : set) set_of[position] = std::ssize(firsts);
    firsts.push_back(set.front());
    counts.push_back(std::ssize(set));
  }
  return {slices_at(call, data, axis, firsts), Tensor::list(firsts), Tensor::list(set_of), Tensor::list(counts)};
}

}  // namespace

void add_selection_ops(Definitions& all) {
  all.push_back({"NonZero", infer_nonzero, run_nonzero, never_fails});
  all.push_back({"Compress", infer_selected, run_compress});
  all.push_back({"Unique", infer_unique, run_unique});
}

}  // namespace regraft::ops
