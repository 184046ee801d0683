// A buffer that each trip writes one step of is a stack. The original copies the whole buffer on every trip.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/family.h"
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

// The axis of this length whose neighbours lie `stride` elements apart.
std::optional<size_t> axis_with(const Shape& shape, const Dim& length, const Dim& stride) {
  Dim inner = 1;
  for (size_t axis = shape.size(); axis-- > 0; inner = inner * shape[axis]) {
    if (shape[axis] == length && inner == stride) return axis;
  }
  return std::nullopt;
}

// Whether element k, in row-major order, is k / stride % length.
bool counts_along(Value* value, const Dim& length, const Dim& stride) {
  value = source_of(value);
  if (!value->shape()) return false;
  if (const auto numbers = known_ints(value)) {
    if (length.constant() <= 0 || stride.constant() <= 0) return false;
    int64_t k = 0;
    return std::ranges::all_of(*numbers, [&](int64_t n) { return n == k++ / *stride.constant() % *length.constant(); });
  }
  const Node* node = value->producer();
  if (!node) return false;
  if (counts_from_zero(*value)) return stride == 1 && *value->shape() == Shape{length};
  if (only_reshapes(*node)) return counts_along(node->operand(0), length, stride);
  const auto axis = node->is("Expand") ? axis_with(*value->shape(), length, stride) : std::nullopt;
  if (!axis || !node->operand(0)->shape()) return false;
  const Shape& given = *node->operand(0)->shape();
  const auto after = static_cast<int64_t>(*value->rank() - *axis) - 1;
  return after < std::ssize(given) && given.rbegin()[after] == length &&
         counts_along(node->operand(0), length, product(Shape(given.end() - after, given.end())));
}

// Whether the columns list each point of the buffer's leading axes once and in order, but for `axis`.
bool spans_other_axes(const Values& columns, const Shape& buffer, size_t axis) {
  Dim stride = 1;
  for (size_t k = columns.size(); k-- > 0;) {
    if (k == axis) continue;
    if (!counts_along(columns[k], buffer[k], stride)) return false;
    stride = stride * buffer[k];
  }
  return std::ranges::all_of(columns, [&](const Value* column) {
    return column->shape() && !column->shape()->empty() && column->shape()->back() == 1 &&
           product(*column->shape()) == stride;
  });
}

// PyTorch writes out[:, t] and out[:, t, :] with a column of coordinates for each subscript.
std::optional<Write> write_by_coordinates(Value* indices, const Shape& buffer) {
  if (known_count(indices) == 1) return Write{0, indices};
  const Node* joined = indices->produced_by("Concat");
  if (!joined || joined->operand_count() > buffer.size()) return std::nullopt;
  const Values columns = joined->operands();
  if (indices->shape()->empty() || indices->shape()->back() != std::ssize(columns)) return std::nullopt;
  for (int64_t axis = 0; axis < std::ssize(columns); ++axis) {
    Value* position = before_spreading(columns[axis]);
    const bool is_single = known_count(position) == 1 && !position->constant();
    if (is_single && spans_other_axes(columns, buffer, axis)) return Write{axis, position};
  }
  return std::nullopt;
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
  require(write.axis < std::ssize(shape), "its buffer has no axis {}", write.axis);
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
