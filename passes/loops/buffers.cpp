// A buffer that each trip writes one step of is a stack. The original copies the whole buffer on every trip.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/families.h"
#include "regraft/passes/loops/positions.h"
#include "regraft/passes/loops/stacking.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

// A scatter that overwrites the whole of one position along one axis.
struct Write {
  int64_t axis;
  Value* position;
};

// The tensor that this one only repeats or reshapes.
Value* before_spreading(Value* value) {
  for (value = source_of(value); const Node* node = value->producer(); value = source_of(node->operand(0))) {
    if (!node->is("Expand") && !node->is("Tile") && !only_reshapes(*node)) break;
  }
  return value;
}

// Whether the elements are 0, 1, 2 and so on, `length` of them.
bool counts_up_to(const Value& value, const Dim& length) {
  if (!value.shape() || product(*value.shape()) != length) return false;
  if (const auto numbers = known_ints(&value)) return is_identity(*numbers);
  const Node* range = value.produced_by("Range");
  return range && known_int(range->operand(0)) == 0 && known_int(range->operand(2)) == 1;
}

std::optional<Write> write_by_coordinates(Value* indices, const Shape& buffer) {
  if (known_count(indices) == 1) return Write{0, indices};
  // This is how PyTorch writes out[:, t].
  const Node* pairs = indices->produced_by("Concat");
  if (!pairs || pairs->operand_count() != 2 || buffer.size() < 2 || indices->shape()->back() != 2) return std::nullopt;
  const Value* rows = pairs->operand(0);
  if (!rows->shape() || rows->shape()->back() != 1 || product(*rows->shape()) != buffer[0]) return std::nullopt;
  if (!counts_up_to(*before_spreading(pairs->operand(0)), buffer[0])) return std::nullopt;
  return Write{1, before_spreading(pairs->operand(1))};
}

std::optional<Write> write_of(const Node& scatter) {
  const auto& buffer = scatter.operand(0)->shape();
  Value* indices = scatter.operand(1);
  if (!buffer || !indices->shape() || scatter.attributes().get_or<std::string>("reduction", "none") != "none") {
    return std::nullopt;
  }
  if (scatter.is("ScatterND")) return write_by_coordinates(indices, *buffer);
  const int64_t axis = normalize_axis(scatter.attribute<int64_t>("axis"), buffer->size());
  Shape step = *buffer;
  step[axis] = 1;
  return indices->shape() == step ? std::optional(Write{axis, before_spreading(indices)}) : std::nullopt;
}

// The body may measure the buffer, whose shape does not change.
void measure_initial_value(Patch& patch, const Port& carry, const Node& scatter) {
  std::vector<Use*> measures;
  for (Use& use : carry.parameter()->uses()) {
    if (use.user() == &scatter) continue;
    require(use.user() && use.user()->is("Shape"), "the body reads the buffer");
    measures.push_back(&use);
  }
  for (Use* use : measures) patch.set(*use, carry.input());
}

Value* filled_buffer(Patch& patch, const Port& carry, Value* update, const Write& write, const Affine& index) {
  Node& loop = carry.node();
  Value* initial = carry.input();
  Shape shape = *carry.parameter()->shape();
  const bool is_whole = covers_axis(loop, index, shape[write.axis]);
  require(is_whole || (std::abs(index.step) == 1 && lies_in_a_row(loop, index)), "the positions may not lie in a row");
  shape.erase(shape.begin() + write.axis);
  Value* step = reshape_statically(patch, update, shape);
  require(step, "the update has no known shape");
  Value* steps = stack_steps(patch, loop, step, write.axis, index.step < 0);
  return unless_no_trips(patch, loop, steps, *step, initial, [&](Graph& graph) {
    if (is_whole) return steps;
    Value* trips = trips_of(patch, loop);
    Value* begin = lowest_position(patch, loop, write.position, index, trips);
    const auto part = [&](Value* from, Value* to) {
      return patch
          .add_node(graph, "Slice", {initial, as_vector(patch, from), as_vector(patch, to), patch.list({write.axis})})
          .output();
    };
    Values parts{steps, part(advanced(patch, begin, 1, trips), scalar(patch, Interval().max))};
    if (known_int(begin) != 0) parts.insert(parts.begin(), part(scalar(patch, 0), begin));
    return patch.add_node(graph, "Concat", parts, {{"axis", write.axis}}).output();
  });
}

//   Loop { carry zeros -> b; next b = ScatterND(b, [[i]], h) -> y }   =>   Loop { stack h -> y }
Outcome recover_buffer(Node& loop, Patch& patch) {
  return rewrite_a_carry(loop, patch, [&](Port& carry) {
    const Node* scatter = sole_update_of(carry);
    if (!scatter || (!scatter->is("ScatterND") && !scatter->is("ScatterElements"))) return false;
    const auto write = scatter->operand(0) == carry.parameter() ? write_of(*scatter) : std::nullopt;
    const auto index = write ? affine_in(loop, write->position) : std::nullopt;
    if (!index || index->step == 0) return false;
    require(always_continues(loop), "the condition decides how much of the buffer is written");
    measure_initial_value(patch, carry, *scatter);
    patch.replace(carry.output(), filled_buffer(patch, carry, scatter->operand(2), *write, *index));
    return true;
  });
}

}  // namespace

Pass loop_buffers() {
  return {.name = "loop-buffers",
          .summary = "Turn a buffer that a loop fills by the trip number into a stack",
          .after = {"loop-slices"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"recover-buffer", {"Loop"}, recover_buffer}};
          }};
}

}  // namespace regraft::passes
