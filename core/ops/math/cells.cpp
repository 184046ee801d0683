// RNNCell, GRUCell and LSTMCell.

#include "regraft/core/ops/math/cells.h"

#include <algorithm>
#include <limits>

#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/numbers.h"
#include "regraft/core/ops/math/spans.h"

namespace regraft::ops {
namespace {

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

template <class T>
std::vector<Data> step_once(const Call& call) {
  const Node& node = call.node();
  require(call.tensor(0).rank() == 2 && call.tensor(1).rank() == 2, "X and H must have rank 2");
  require(direction_count(node) == 1, "a cell has no direction");
  const ElementType type = call.tensor(0).type();
  const int64_t batch = call.tensor(0).shape()[0];
  const int64_t depth = call.tensor(0).shape()[1];
  const auto width = node.attributes().get_or<int64_t>("hidden_size", call.tensor(1).shape()[1]);
  const auto operand = [&](size_t index, const Ints& shape) -> const Tensor& {
    if (call.tensor(index).shape() != shape) fail("operand {} must have shape [{}]", index, join(shape));
    return call.tensor(index);
  };
  const auto factor = [&](size_t index, const Ints& shape) { return load_factor<T>(call, operand(index, shape)); };
  const auto or_zeros = [&](size_t index, int64_t size) -> Factor<T> {
    return call.has(index) ? factor(index, {size}) : blank<T>(call, type, {size});
  };
  const size_t states = state_count(cell_kind(node));
  const Factor<T> x = factor(0, {batch, depth});
  Array<T> hidden = load_moderate<T>(call, operand(1, {batch, width}));
  Array<T> memory = load_moderate<T>(call, operand(states, {batch, width}));
  const int64_t rows = element_count({{gate_count(node), width, 2}}) / 2;
  const Factor<T> weights = factor(states + 1, {rows, depth});
  const Factor<T> recurrence = factor(states + 2, {rows, width});
  const Factor<T> bias = or_zeros(states + 3, 2 * rows);
  const Factor<T> peepholes = or_zeros(states + 4, 3 * width);
  const std::vector<Activation> activations = portable_activations(call);
  spend(call, {batch, rows, depth + width});
  if (!hidden.values.empty()) {
    const Cell<T> cell(call, width, {weights.values, recurrence.values, bias.values, peepholes.values, activations});
    std::vector<T> gates = cell.project(x.values, batch);
    cell.step(gates, hidden.values, memory.values);
  }
  return {store(call, type, hidden), store(call, type, memory)};
}

std::vector<Data> run_cell(const Call& call) {
  return with_float_carrier(call, call.tensor(0).type(), [&]<class T>(T) { return step_once<T>(call); });
}

}  // namespace

std::vector<Activation> portable_activations(const Call& call) {
  Activations activations = activations_of(call.node());
  if (!activations.is_portable) call.not_portable("which parameters an activation gets");
  return std::move(activations.all);
}

template <class T>
Cell<T>::Cell(const Call& call, int64_t width, Parameters parameters)
    : call_(call),
      width_(width),
      parameters_(parameters),
      kind_(cell_kind(call.node())),
      limit_(call.node().attributes().get_or<float>("clip", std::numeric_limits<float>::infinity())),
      has_peepholes_(std::ranges::any_of(parameters.peepholes, [](T weight) { return weight != 0; })),
      is_coupled_(flag(call.node(), "input_forget")),
      resets_last_(flag(call.node(), "linear_before_reset")) {}

template <class T>
std::vector<T> Cell<T>::project(std::span<const T> x, int64_t rows) const {
  const int64_t size = gate_width();
  const int64_t early = kind_ == CellKind::GRU && resets_last_ ? 2 * width_ : size;
  std::vector<T> gates(rows * size);
  for (int64_t at = 0; at < std::ssize(gates); at += size) {
    std::copy_n(parameters_.bias.data(), size, &gates[at]);
    for (int64_t k = 0; k < early; ++k) gates[at + k] += parameters_.bias[size + k];
  }
  const int64_t depth = std::ssize(parameters_.weights) / size;
  add_product(call_, Product<T>{x.data(), parameters_.weights.data(), gates.data(), rows, depth, size, true});
  return gates;
}

template <class T>
void Cell<T>::step(std::span<T> gates, std::span<T> hidden, std::span<T> memory) const {
  if (kind_ == CellKind::GRU) return step_gru(gates, hidden);
  add_recalled(hidden, 0, gate_count(kind_), gates.data(), gate_width());
  if (kind_ == CellKind::RNN) {
    activate(0, gates);
    std::ranges::copy(gates, hidden.begin());
    return;
  }
  for (size_t at = 0; at < hidden.size(); at += width_) finish_lstm_row(&gates[4 * at], &hidden[at], &memory[at]);
}

template <class T>
void Cell<T>::add_recalled(std::span<const T> hidden, int64_t first_gate, int64_t count, T* into,
                           int64_t stride) const {
  add_product(call_, Product<T>{.a = hidden.data(),
                                .b = &parameters_.recurrence[first_gate * width_ * width_],
                                .into = into,
                                .rows = std::ssize(hidden) / width_,
                                .depth = width_,
                                .columns = count * width_,
                                .b_is_transposed = true,
                                .into_stride = stride});
}

template <class T>
void Cell<T>::activate(size_t which, std::span<T> values, bool clips) const {
  if (clips && !std::isinf(limit_)) {
    for (T& value : values) value = std::min(std::max(value, -limit_), limit_);
  }
  const Activation& activation = parameters_.activations[which];
  if constexpr (std::same_as<T, float>) {
    if (activation.name == "Sigmoid") return apply_quickly(QuickCurve::Sigmoid, values);
    if (activation.name == "Tanh") return apply_quickly(QuickCurve::Tanh, values);
  }
  for (T& value : values) value = static_cast<T>(activation(value));
}

// The gates are: input, output, forget, cell.
template <class T>
void Cell<T>::finish_lstm_row(T* gates, T* hidden, T* memory) const {
  const auto gate = [&](int64_t index, int64_t count = 1) { return std::span(gates + index * width_, count * width_); };
  const auto peep = [&](int64_t index) {
    for (int64_t k = 0; k < width_; ++k) gate(index)[k] += parameters_.peepholes[index * width_ + k] * memory[k];
    activate(0, gate(index));
  };
  has_peepholes_ ? (peep(0), peep(2)) : activate(0, gate(0, 3));
  activate(1, gate(3));
  if (is_coupled_) std::ranges::transform(gate(0), gate(2).begin(), [](T input) { return 1 - input; });
  for (int64_t k = 0; k < width_; ++k) hidden[k] = memory[k] = gate(2)[k] * memory[k] + gate(0)[k] * gate(3)[k];
  if (has_peepholes_) peep(1);
  activate(2, std::span(hidden, width_), false);
  for (int64_t k = 0; k < width_; ++k) hidden[k] *= gate(1)[k];
}

// The gates are: update, reset, hidden.
template <class T>
void Cell<T>::step_gru(std::span<T> gates, std::span<T> hidden) const {
  const int64_t width = width_;
  const int64_t size = std::ssize(hidden);
  add_recalled(hidden, 0, 2, gates.data(), 3 * width);
  for (int64_t at = 0; at < size; at += width) activate(0, gates.subspan(3 * at, 2 * width));
  std::vector<T> fresh(size);
  const auto for_each_unit = [&](auto visit) {
    for (int64_t at = 0; at < size; at += width) {
      for (int64_t k = 0; k < width; ++k) visit(at + k, k, &gates[3 * at + k]);
    }
  };
  if (resets_last_) {
    add_recalled(hidden, 2, 1, fresh.data(), width);
    const T* bias = &parameters_.bias[5 * width];
    for_each_unit(
        [&](int64_t at, int64_t k, T* gate) { fresh[at] = gate[2 * width] + gate[width] * (fresh[at] + bias[k]); });
  } else {
    for_each_unit([&](int64_t at, int64_t, T* gate) { fresh[at] = gate[width] * hidden[at]; });
    add_recalled(fresh, 2, 1, &gates[2 * width], 3 * width);
    for_each_unit([&](int64_t at, int64_t, T* gate) { fresh[at] = gate[2 * width]; });
  }
  activate(1, fresh);
  for_each_unit([&](int64_t at, int64_t, T* gate) { hidden[at] = (1 - *gate) * fresh[at] + *gate * hidden[at]; });
}

template class Cell<float>;
template class Cell<double>;

void add_cell_ops(Definitions& all) {
  for (const Name op : {"RNNCell", "GRUCell", "LSTMCell"}) {
    all.push_back({.op = op, .infer = infer_cell, .kernel = run_cell, .cost = cell_cost});
  }
}

}  // namespace regraft::ops
