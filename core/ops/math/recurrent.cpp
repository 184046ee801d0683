// RNN, GRU and LSTM.

#include <algorithm>

#include "regraft/core/ops/math/cells.h"
#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {
namespace {

using Numbers = Array<double>;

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
class Layer {
 public:
  explicit Layer(const Call& call)
      : call_(call),
        type_(call.tensor(kInput).type()),
        swap_(flag(call.node(), "layout") ? Ints{1, 0, 2} : Ints{0, 1, 2}),
        directions_(direction_count(call.node())),
        activations_(portable_activations(call)) {
    require(call.tensor(kInput).rank() == 3 && call.tensor(kRecurrence).rank() == 3, "X and R must have rank 3");
    x_ = transpose(load_moderate(call, call.tensor(kInput)), swap_);
    width_ = call.tensor(kRecurrence).shape()[2];
    require(call.node().attributes().get_or<int64_t>("hidden_size", width_) == width_, "R does not fit 'hidden_size'");
    if (x_.values.empty() || width_ == 0) call.not_portable("an empty sequence or batch");
    const int64_t rows = element_count({{gate_count(call.node()), width_, 2}}) / 2;
    weights_ = operand(kWeights, {directions_, rows, x_.shape[2]});
    recurrence_ = operand(kRecurrence, {directions_, rows, width_});
    bias_ = operand(kBias, {directions_, 2 * rows});
    peepholes_ = operand(kPeepholes, {directions_, 3 * width_});
    const Ints state = permuted(Ints{directions_, x_.shape[1], width_}, swap_);
    hidden_ = transpose(operand(kInitialHidden, state), swap_);
    cell_ = transpose(operand(kInitialCell, state), swap_);
    y_ = blank<double>(call, type_, {x_.shape[0], directions_, x_.shape[1], width_});
    spend(call, {std::ssize(y_.values), gate_count(call.node()), x_.shape[2] + width_});
  }

  std::vector<Data> run() && {
    const Ints lengths = width_ == 0 ? Ints() : sequence_lengths();
    for (int64_t direction = 0; direction < directions_; ++direction) {
      for (int64_t row = 0; row < std::ssize(lengths); ++row) run_sequence(direction, row, lengths[row]);
    }
    const Ints order = is_identity(swap_) ? Ints{0, 1, 2, 3} : Ints{2, 0, 1, 3};
    return {store(call_, type_, transpose(std::move(y_), order)),
            store(call_, type_, transpose(std::move(hidden_), swap_)),
            store(call_, type_, transpose(std::move(cell_), swap_))};
  }

 private:
  // Zeros if it is left out.
  Numbers operand(Operand index, const Ints& shape) const {
    if (!call_.has(index) && index > kRecurrence) return blank<double>(call_, type_, shape);
    const Tensor& tensor = call_.tensor(index);
    require(tensor.shape() == shape, "operand {} must have shape [{}]", static_cast<size_t>(index), join(shape));
    return load_moderate(call_, tensor);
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

  void run_sequence(int64_t direction, int64_t row, int64_t length) {
    const auto share = [&](const auto& all) {
      return std::span(all).subspan(direction * all.size() / directions_, all.size() / directions_);
    };
    const auto vector_at = [](Numbers& array, int64_t index) {
      return std::span(array.values).subspan(index * array.shape.back(), array.shape.back());
    };
    const Cell cell{call_.node(),           width_,
                    share(weights_.values), share(recurrence_.values),
                    share(bias_.values),    share(peepholes_.values),
                    share(activations_)};
    const int64_t batch = x_.shape[1];
    const bool backward = direction == 1 || call_.node().attributes().get_or<std::string>("direction", "") == "reverse";
    const std::span<double> hidden = vector_at(hidden_, direction * batch + row);
    for (int64_t k = 0; k < length; ++k) {
      const int64_t time = backward ? length - 1 - k : k;
      cell.step(vector_at(x_, time * batch + row), hidden, vector_at(cell_, direction * batch + row));
      std::ranges::copy(hidden, vector_at(y_, (time * directions_ + direction) * batch + row).begin());
    }
  }

  const Call& call_;
  ElementType type_;
  Ints swap_;
  int64_t directions_;
  std::vector<Activation> activations_;
  int64_t width_ = 0;
  Numbers x_, weights_, recurrence_, bias_, peepholes_, hidden_, cell_, y_;
};

}  // namespace

void add_recurrent_ops(Definitions& all) {
  add_cell_ops(all);
  const auto kernel = [](const Call& call) { return Layer(call).run(); };
  for (const Name op : {"RNN", "GRU", "LSTM", "TotalRNN", "TotalGRU", "TotalLSTM"}) {
    all.push_back({.op = op, .infer = infer_recurrent, .kernel = kernel, .cost = recurrent_cost});
  }
}

}  // namespace regraft::ops
