// RNN, GRU and LSTM.

#include <algorithm>

#include "regraft/core/ops/math/cells.h"
#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {
namespace {

enum Operand : size_t { kInput, kWeights, kRecurrence, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

Shape cube_shape(const Node& node, Operand index) {
  Shape shape = operand_shape(node, index).value_or(Shape(3, Dim::unknown()));
  require(shape.size() == 3, "operand {} must have rank 3", static_cast<size_t>(index));
  return shape;
}

Dim hidden_size(const Node& node) {
  const auto* given = node.attributes().find<int64_t>("hidden_size");
  return given ? *given : cube_shape(node, kRecurrence)[2];
}

void infer_recurrent(const Node& node, std::span<Facts> outputs) {
  for (Facts& output : outputs) output.type = Type::tensor(operand_type(node, kInput));
  const Shape x = cube_shape(node, kInput);
  const Dim directions = direction_count(node);
  const Dim hidden = hidden_size(node);
  const bool batch_first = flag(node, "layout");
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (k == 0) {
      outputs[k].type.shape =
          batch_first ? Shape{x[0], x[1], directions, hidden} : Shape{x[0], directions, x[1], hidden};
    } else {
      outputs[k].type.shape = batch_first ? Shape{x[0], directions, hidden} : Shape{directions, x[1], hidden};
    }
  }
}

Dim recurrent_cost(const Node& node) {
  const Shape x = cube_shape(node, kInput);
  const Dim hidden = hidden_size(node);
  return x[0] * x[1] * direction_count(node) * gate_count(node) * hidden * (x[2] + hidden);
}

// Works with the time axis first.
template <class T>
class Layer {
 public:
  explicit Layer(const Call& call)
      : call_(call),
        type_(call.tensor(kInput).type()),
        swap_(flag(call.node(), "layout") ? Ints{1, 0, 2} : Ints{0, 1, 2}),
        directions_(direction_count(call.node())),
        activations_(portable_activations(call)) {
    require(call.tensor(kInput).rank() == 3 && call.tensor(kRecurrence).rank() == 3, "X and R must have rank 3");
    x_ = transpose(load_moderate<T>(call, call.tensor(kInput)), swap_);
    width_ = call.tensor(kRecurrence).shape()[2];
    require(call.node().attributes().get_or<int64_t>("hidden_size", width_) == width_, "R does not fit 'hidden_size'");
    if (x_.values.empty() || width_ == 0) call.not_portable("an empty sequence or batch");
    hidden_ = initial_state(kInitialHidden);
    cell_ = initial_state(kInitialCell);
    y_ = blank<T>(call, type_, {x_.shape[0], directions_, x_.shape[1], width_});
    spend(call, {std::ssize(y_.values), gate_count(call.node()), x_.shape[2] + width_});
  }

  std::vector<Data> run() && {
    const int64_t rows = element_count({{gate_count(call_.node()), width_, 2}}) / 2;
    const Factor<T> weights = operand(kWeights, {directions_, rows, x_.shape[2]});
    const Factor<T> recurrence = operand(kRecurrence, {directions_, rows, width_});
    const Factor<T> bias = operand(kBias, {directions_, 2 * rows});
    const Factor<T> peepholes = operand(kPeepholes, {directions_, 3 * width_});
    const Ints lengths = width_ == 0 ? Ints() : sequence_lengths();
    for (int64_t direction = 0; direction < directions_ && !y_.values.empty(); ++direction) {
      const Cell<T> cell(
          call_, width_,
          {share(weights.values, direction), share(recurrence.values, direction), share(bias.values, direction),
           share(peepholes.values, direction), share(activations_, direction)});
      run_direction(cell, direction, lengths);
    }
    const Ints order = is_identity(swap_) ? Ints{0, 1, 2, 3} : Ints{2, 0, 1, 3};
    return {store(call_, type_, transpose(std::move(y_), order)),
            store(call_, type_, transpose(std::move(hidden_), swap_)),
            store(call_, type_, transpose(std::move(cell_), swap_))};
  }

 private:
  // Zeros if it is left out.
  Factor<T> operand(Operand index, const Ints& shape) const {
    if (!call_.has(index) && index > kRecurrence) return blank<T>(call_, type_, shape);
    const Tensor& tensor = call_.tensor(index);
    if (tensor.shape() != shape) fail("operand {} must have shape [{}]", static_cast<size_t>(index), join(shape));
    return load_factor<T>(call_, tensor);
  }

  Array<T> initial_state(Operand index) const {
    const Factor<T> given = operand(index, permuted(Ints{directions_, x_.shape[1], width_}, swap_));
    return transpose<T>({given.shape, {given.values.begin(), given.values.end()}}, swap_);
  }

  auto share(auto& all, int64_t direction) const {
    return std::span(all).subspan(direction * all.size() / directions_, all.size() / directions_);
  }

  Ints sequence_lengths() const {
    const Ints lengths = call_.has(kLengths) ? call_.tensor(kLengths).to_ints() : Ints(x_.shape[1], x_.shape[0]);
    require(std::ssize(lengths) == x_.shape[1], "it needs one length for each sequence");
    for (const int64_t length : lengths) {
      require(length >= 0 && length <= x_.shape[0], "the length {} is out of range", length);
      if (length == 0) call_.not_portable("an empty sequence");
    }
    return lengths;
  }

  // The whole batch steps together. A row whose sequence has ended runs on, and nothing reads it.
  void run_direction(const Cell<T>& cell, int64_t direction, const Ints& lengths) {
    const int64_t batch = x_.shape[1];
    const int64_t size = cell.gate_width();
    const bool backward = direction == 1 || call_.node().attributes().get_or<std::string>("direction", "") == "reverse";
    const std::vector<T> projected = cell.project(x_.values, x_.shape[0] * batch);
    const std::span<T> last_hidden = share(hidden_.values, direction);
    const std::span<T> last_memory = share(cell_.values, direction);
    std::vector<T> hidden(last_hidden.begin(), last_hidden.end());
    std::vector<T> memory(last_memory.begin(), last_memory.end());
    std::vector<T> gates(batch * size);
    for (int64_t k = 0, steps = std::ranges::max(lengths); k < steps; ++k) {
      const auto time = [&](int64_t row) { return backward ? std::max<int64_t>(lengths[row] - 1 - k, 0) : k; };
      for (int64_t row = 0; row < batch; ++row) {
        std::copy_n(&projected[(time(row) * batch + row) * size], size, &gates[row * size]);
      }
      cell.step(gates, hidden, memory);
      for (int64_t row = 0, at = 0; row < batch; ++row, at += width_) {
        if (k >= lengths[row]) continue;
        std::copy_n(&hidden[at], width_, &y_.values[(time(row) * directions_ + direction) * batch * width_ + at]);
        if (k + 1 < lengths[row]) continue;
        std::copy_n(&hidden[at], width_, &last_hidden[at]);
        std::copy_n(&memory[at], width_, &last_memory[at]);
      }
    }
  }

  const Call& call_;
  ElementType type_;
  Ints swap_;
  int64_t directions_;
  std::vector<Activation> activations_;
  int64_t width_ = 0;
  Array<T> x_, hidden_, cell_, y_;
};

std::vector<Data> run_recurrent(const Call& call) {
  return with_float_carrier(call, call.tensor(kInput).type(), [&]<class T>(T) { return Layer<T>(call).run(); });
}

}  // namespace

void add_recurrent_ops(Definitions& all) {
  add_cell_ops(all);
  for (const Name op : {"RNN", "GRU", "LSTM", "TotalRNN", "TotalGRU", "TotalLSTM"}) {
    all.push_back({.op = op, .infer = infer_recurrent, .kernel = run_recurrent, .cost = recurrent_cost});
  }
}

}  // namespace regraft::ops
