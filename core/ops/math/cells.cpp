// RNNCell, GRUCell and LSTMCell.

#include "regraft/core/ops/math/cells.h"

#include <algorithm>

#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/numbers.h"

namespace regraft::ops {
namespace {

using Vector = std::vector<double>;

Vector affine(std::span<const double> matrix, std::span<const double> x, std::span<const double> offset) {
  Vector result(offset.begin(), offset.end());
  add_product(matrix.data(), x.data(), result.data(), std::ssize(result), std::ssize(x), 1);
  return result;
}

double activate(const Cell& cell, size_t which, double x) {
  return cell.activations[which](std::min(std::max(x, -cell.limit), cell.limit));
}

// The gates are: input, output, forget, cell.
void lstm_step(const Cell& cell, const Vector& gates, std::span<double> hidden, std::span<double> memory) {
  const int64_t width = cell.width;
  const bool is_coupled = flag(cell.node, "input_forget");
  for (int64_t k = 0; k < width; ++k) {
    const auto gate = [&](int64_t index) {
      return activate(cell, 0, gates[index * width + k] + cell.peepholes[index * width + k] * memory[k]);
    };
    const double input = gate(0);
    memory[k] = (is_coupled ? 1 - input : gate(2)) * memory[k] + input * activate(cell, 1, gates[3 * width + k]);
    hidden[k] = gate(1) * cell.activations[2](memory[k]);
  }
}

// The gates are: update, reset, hidden.
void gru_step(const Cell& cell, const Vector& gates, std::span<double> hidden) {
  const int64_t width = cell.width;
  const bool resets_last = flag(cell.node, "linear_before_reset");
  const Vector recurrent = affine(cell.recurrence, hidden, cell.bias.subspan(3 * width, 2 * width));
  const auto gate = [&](int64_t at) { return activate(cell, 0, gates[at] + recurrent[at]); };
  Vector source(hidden.begin(), hidden.end());
  for (int64_t k = 0; k < width && !resets_last; ++k) source[k] *= gate(width + k);
  const Vector recalled = affine(cell.recurrence.last(width * width), source, cell.bias.last(width));
  for (int64_t k = 0; k < width; ++k) {
    const double reset = resets_last ? gate(width + k) : 1;
    hidden[k] = (1 - gate(k)) * activate(cell, 1, gates[2 * width + k] + recalled[k] * reset) + gate(k) * hidden[k];
  }
}

Shape matrix_shape(const Node& node, size_t index) {
  Shape shape = operand_shape(node, index).value_or(Shape(2, Dim::unknown()));
  require(shape.size() == 2, "operand {} must have rank 2", index);
  return shape;
}

Shape state_shape(const Node& node) {
  const Shape state = matrix_shape(node, 1);
  const auto* given = node.attributes().find<int64_t>("hidden_size");
  return {operand_shape(node, 1) ? state[0] : matrix_shape(node, 0)[0], given ? Dim(*given) : state[1]};
}

void infer_cell(const Node& node, std::span<Facts> outputs) {
  require(outputs.size() <= state_count(cell_kind(node)), "it has too many outputs");
  for (Facts& output : outputs) output.type = Type::tensor(operand_type(node, 0), state_shape(node));
}

Dim cell_cost(const Node& node) {
  const Shape state = state_shape(node);
  return product(state) * gate_count(node) * (matrix_shape(node, 0)[1] + state[1]);
}

std::vector<Data> run_cell(const Call& call) {
  const Node& node = call.node();
  require(call.tensor(0).rank() == 2 && call.tensor(1).rank() == 2, "X and H must have rank 2");
  require(direction_count(node) == 1, "a cell has no direction");
  const ElementType type = call.tensor(0).type();
  const int64_t batch = call.tensor(0).shape()[0];
  const int64_t depth = call.tensor(0).shape()[1];
  const auto width = node.attributes().get_or<int64_t>("hidden_size", call.tensor(1).shape()[1]);
  const auto operand = [&](size_t index, const Ints& shape) {
    require(call.tensor(index).shape() == shape, "operand {} must have shape [{}]", index, join(shape));
    return load_moderate(call, call.tensor(index));
  };
  const auto or_zeros = [&](size_t index, int64_t size) {
    return call.has(index) ? operand(index, {size}) : blank<double>(call, type, {size});
  };
  const size_t states = state_count(cell_kind(node));
  const auto x = operand(0, {batch, depth});
  auto hidden = operand(1, {batch, width});
  auto memory = operand(states, {batch, width});
  const int64_t rows = element_count({{gate_count(node), width, 2}}) / 2;
  const auto weights = operand(states + 1, {rows, depth});
  const auto recurrence = operand(states + 2, {rows, width});
  const auto bias = or_zeros(states + 3, 2 * rows);
  const auto peepholes = or_zeros(states + 4, 3 * width);
  const std::vector<Activation> activations = portable_activations(call);
  spend(call, {batch, rows, depth + width});
  const Cell cell{node, width, weights.values, recurrence.values, bias.values, peepholes.values, activations};
  for (int64_t row = 0; row < batch && width > 0; ++row) {
    cell.step(std::span(x.values).subspan(row * depth, depth), std::span(hidden.values).subspan(row * width, width),
              std::span(memory.values).subspan(row * width, width));
  }
  return {store(call, type, hidden), store(call, type, memory)};
}

}  // namespace

std::vector<Activation> portable_activations(const Call& call) {
  Activations activations = activations_of(call.node());
  if (!activations.is_portable) call.not_portable("which parameters an activation gets");
  return std::move(activations.all);
}

void Cell::step(std::span<const double> x, std::span<double> hidden, std::span<double> cell) const {
  Vector gates = affine(weights, x, bias.first(bias.size() / 2));
  if (cell_kind(node) == CellKind::GRU) return gru_step(*this, gates, hidden);
  const Vector recurrent = affine(recurrence, hidden, bias.last(bias.size() / 2));
  std::ranges::transform(gates, recurrent, gates.begin(), std::plus());
  if (cell_kind(node) == CellKind::LSTM) return lstm_step(*this, gates, hidden, cell);
  for (int64_t k = 0; k < width; ++k) hidden[k] = activate(*this, 0, gates[k]);
}

void add_cell_ops(Definitions& all) {
  for (const Name op : {"RNNCell", "GRUCell", "LSTMCell"}) {
    all.push_back({.op = op, .infer = infer_cell, .kernel = run_cell, .cost = cell_cost});
  }
}

}  // namespace regraft::ops
