// Gather, GatherElements and GatherND.
#include "regraft/core/ops/structure/indices.h"
#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

int64_t axis_of(const Node& node, size_t rank) { return normalize_axis(node.attribute<int64_t>("axis"), rank); }

Shape gathered(Shape shape, const Shape& indices, int64_t axis) {
  shape.insert_range(shape.erase(shape.begin() + axis), indices);
  return shape;
}

void infer_gather(const Node& node, std::span<Facts> out) {
  const Shape* data = inherit_element_type(node, out);
  const auto& indices = required_operand(node, 1).shape();
  if (!data || !indices) return;
  out[0].type.shape = gathered(*data, *indices, axis_of(node, data->size()));
  trace_contents(node, out);
}

std::vector<Data> run_gather(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Tensor& indices = call.tensor(1);
  const int64_t axis = axis_of(call.node(), data.rank());
  Ints positions = indices.to_ints();
  for (int64_t& position : positions) position = normalize_index(position, data.shape()[axis]);
  return {slices_at(call, data, axis, positions).reshaped(fixed(gathered(shape_of(data), shape_of(indices), axis)))};
}

bool gather_can_fail(const Node& node) {
  const auto& data = required_operand(node, 0).shape();
  return !data || !indices_fit(node.operand(1), (*data)[axis_of(node, data->size())]);
}

Tensor gather_runs(const Call& call, const Runs& runs, Ints shape) {
  Mover result(call, call.tensor(0).type(), std::move(shape));
  const Source source(call.tensor(0), result.count());
  result.copy_runs(0, source, 0, runs.offsets, runs.length);
  return std::move(result).finish();
}

void infer_gather_elements(const Node& node, std::span<Facts> out) {
  const Shape* data = inherit_element_type(node, out);
  out[0].type.shape = required_operand(node, 1).shape();
  if (data && !out[0].type.shape) out[0].type.shape = unknown_sizes(data->size());
  trace_contents(node, out);
}

std::vector<Data> run_gather_elements(const Call& call) {
  const Tensor& indices = call.tensor(1);
  const Runs runs = element_runs(call.tensor(0).shape(), indices, call.attribute<int64_t>("axis"));
  return {gather_runs(call, runs, indices.shape())};
}

bool gather_elements_can_fail(const Node& node) {
  const auto& data = required_operand(node, 0).shape();
  const auto& indices = required_operand(node, 1).shape();
  if (gather_can_fail(node) || indices->size() != data->size()) return true;
  for (int64_t k = 0; k < std::ssize(*data); ++k) {
    if (k != axis_of(node, data->size()) && !provably_less_equal((*indices)[k], (*data)[k])) return true;
  }
  return false;
}

void infer_gather_nd(const Node& node, std::span<Facts> out) {
  const Shape* data = inherit_element_type(node, out);
  const auto& indices = required_operand(node, 1).shape();
  if (!data || !indices || (!indices->empty() && !indices->back().constant())) return;
  out[0].type.shape = tuple_runs_shape(*data, *indices, node.attribute<int64_t>("batch_dims"));
  trace_contents(node, out);
}

std::vector<Data> run_gather_nd(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Tensor& indices = call.tensor(1);
  const auto batch_axes = call.attribute<int64_t>("batch_dims");
  Ints shape = fixed(tuple_runs_shape(shape_of(data), shape_of(indices), batch_axes));
  return {gather_runs(call, tuple_runs(call, data.shape(), indices, batch_axes), std::move(shape))};
}

}  // namespace

void add_gather_ops(Definitions& all) {
  all.push_back({"Gather", infer_gather, run_gather, gather_can_fail});
  all.push_back({"GatherElements", infer_gather_elements, run_gather_elements, gather_elements_can_fail});
  all.push_back({"GatherND", infer_gather_nd, run_gather_nd});
}

}  // namespace regraft::ops
