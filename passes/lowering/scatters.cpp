// Ops that write parts of a tensor.
#include <algorithm>
#include <unordered_set>

#include "regraft/core/forbidding.h"
#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

Name combining_op(const Builder& b) {
  const std::string& reduction = b.text("reduction");
  const bool is_logic = b.in()->element_type() == ElementType::Bool;
  if (reduction == "add") return is_logic ? "Or" : "Add";
  if (reduction == "mul") return is_logic ? "And" : "Mul";
  require(reduction == "max" || reduction == "min", "'{}' is not a reduction", reduction);
  return reduction == "max" ? "Max" : "Min";
}

bool are_distinct(const Value* places) {
  const auto known = known_ints(places);
  return known_count(places) == 1 ||
         (known && std::unordered_set(known->begin(), known->end()).size() == known->size());
}

// Row places[k] of the data takes row k of the updates.
struct RowScatter {
  Value* rows;
  Value* places;
  Value* updates;
};

RowScatter as_rows(Builder& b) {
  Value* data = b.in();
  const bool by_tuples = b.node().is("ScatterND");
  Value* places =
      by_tuples ? flat_tuple_positions(b, data, b.in(1), 0) : flat_element_positions(b, data, b.in(1), b.axis());
  const int64_t rank = rank_of(places);
  return {merge_leading_axes(b, data, by_tuples ? fixed_size(b.in(1), -1) : rank_of(data)),
          merge_leading_axes(b, places, rank), merge_leading_axes(b, b.in(2), rank)};
}

Value* replace_rows(Builder& b, const RowScatter& scatter, const Attributes& attributes = {}) {
  return b.op("ScatterND", {scatter.rows, b.unsqueeze(scatter.places, {1}), scatter.updates}, attributes);
}

Value* combine_rows(Builder& b, RowScatter scatter) {
  scatter.updates = b.op(combining_op(b), {b.gather(scatter.rows, 0, scatter.places), scatter.updates});
  return replace_rows(b, scatter);
}

Results scatter_by_old_name(Builder& b) {
  if (b.text("reduction") != "none") return {};
  Value* places = from_front(b, b.in(1), b.size(b.in(), b.axis()));
  return b.op("Scatter", {b.in(), places, b.in(2)}, {{"axis", b.axis()}});
}

// ScatterND and ScatterElements stand for each other.
Results scatter_by_twin(Builder& b) {
  if (b.text("reduction") != "none" && !is_forbidden(b.node(), b.patch().target())) return {};
  const Attributes reduction{{"reduction", b.text("reduction")}};
  const RowScatter scatter = as_rows(b);
  if (!b.node().is("ScatterND")) return b.reshape(replace_rows(b, scatter, reduction), b.shape(b.in()));
  Value* places = b.unsqueeze(scatter.places, axes_between(1, rank_of(scatter.updates)));
  places = b.op("Expand", {places, b.shape(scatter.updates)});
  return b.reshape(b.op("ScatterElements", {scatter.rows, places, scatter.updates}, reduction), b.shape(b.in()));
}

// Updates that may meet in one place are made one at a time.
Results lower_reduction(Builder& b) {
  if (b.text("reduction") == "none") return {};
  const RowScatter scatter = as_rows(b);
  if (are_distinct(scatter.places)) return b.reshape(combine_rows(b, scatter), b.shape(b.in()));
  Patch& patch = b.patch();
  Node& loop = patch.add_loop(b.node().graph(), b.reshape(b.size(scatter.places, 0), b.list({})));
  Builder body = b.within(loop.body());
  Value* trip = body.unsqueeze(patch.add_port(loop, {Role::Iteration}, nullptr).parameter(), {0});
  const Port& rows = patch.add_port(loop, {Role::Carry}, scatter.rows);
  rows.parameter()->facts.type = scatter.rows->type();
  const RowScatter one{rows.parameter(), body.gather(scatter.places, 0, trip), body.gather(scatter.updates, 0, trip)};
  patch.set(*rows.result_uses()[0], combine_rows(body, one));
  return b.reshape(rows.output(), b.shape(b.in()));
}

Results lower_tensor_scatter(Builder& b) {
  Value* update = b.in(1);
  const int64_t rank = rank_of(update);
  Value* places = b.positions(b.size(update, b.axis()), b.axis(), rank);
  if (b.in(2)) places = b.op("Add", {places, b.unsqueeze(b.in(2), axes_between(1, rank))});
  if (b.text("mode") == "circular") places = b.op("Mod", {places, b.size(b.in(), b.axis())});
  return b.op("ScatterElements", {b.in(), b.op("Expand", {places, b.shape(update)}), update}, {{"axis", b.axis()}});
}

}  // namespace

Table scatter_lowerings() {
  return {
      {"lower-scatter-elements", {"ScatterElements"}, scatter_by_old_name},
      {"lower-scatter", {"ScatterElements", "ScatterND"}, scatter_by_twin},
      {"lower-scatter-reduction", {"ScatterElements", "ScatterND"}, lower_reduction},
      {"lower-tensor-scatter", {"TensorScatter"}, lower_tensor_scatter},
  };
}

}  // namespace regraft::passes::lowering
