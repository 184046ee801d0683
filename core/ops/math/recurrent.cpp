// RNN, GRU and LSTM.

#include <algorithm>
#include <cctype>
#include <limits>

#include "regraft/core/ops/math/curves.h"
#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/rows.h"

namespace regraft::ops {
namespace {

using Numbers = Array<double>;
using Vector = std::vector<double>;

enum Operand : size_t { kInput, kWeights, kRecurrence, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

int64_t gate_count(const Node& node) { return node.is("LSTM") ? 4 : node.is("GRU") ? 3 : 1; }

int64_t direction_count(const Node& node) {
  const auto& direction = node.attribute<std::string>("direction");
  if (direction == "bidirectional") return 2;
  require(direction == "forward" || direction == "reverse", "'{}' is not a direction", direction);
  return 1;
}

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

struct Activation {
  std::string_view name;
  Curve curve;
  int knob_count = 0;
  Knobs knobs{};

  double operator()(double x) const { return curve(x, knobs); }
};

// With the defaults of the ops of the same names.
constexpr Activation kActivations[] = {
    {"sigmoid", plain<sigmoid>},
    {"tanh", plain<::tanh>},
    {"relu", [](double x, const Knobs&) { return std::max(x, 0.0); }},
    {"softsign", plain<softsign>},
    {"softplus", plain<softplus>},
    {"leakyrelu", leaky_relu, 1, {0.01}},
    {"thresholdedrelu", thresholded_relu, 1, {1}},
    {"elu", elu, 1, {1}},
    {"hardsigmoid", hard_sigmoid, 2, {0.2, 0.5}},
    {"affine", [](double x, const Knobs& knobs) { return knobs.alpha * x + knobs.beta; }, 2, {1, 0}},
    {"scaledtanh", [](double x, const Knobs& knobs) { return knobs.alpha * std::tanh(knobs.beta * x); }, 2, {1, 1}},
};

Strings activation_names(const Node& node) {
  const Strings usual = node.is("LSTM")  ? Strings{"sigmoid", "tanh", "tanh"}
                        : node.is("GRU") ? Strings{"sigmoid", "tanh"}
                                         : Strings{"tanh"};
  const size_t count = usual.size() * direction_count(node);
  auto names = node.attributes().get_or<Strings>("activations", {});
  if (names.empty()) {
    while (names.size() < count) names.insert(names.end(), usual.begin(), usual.end());
  }
  // RNN's default has an entry for each of two directions.
  require(names.size() == count || (node.is("RNN") && names.size() == 2), "it needs {} activations", count);
  names.resize(count);
  for (std::string& name : names) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return names;
}

// Each takes the next of the alphas and betas if it has a use for one.
std::vector<Activation> activations_of(const Call& call) {
  std::vector<Activation> all;
  const auto take = [&](std::string_view list, size_t& taken, double& knob) {
    const auto values = call.node().attributes().get_or<Floats>(list, {});
    if (taken >= values.size() || (call.node().is("RNN") && taken != all.size())) {
      call.not_portable("which parameters an activation gets");
    }
    if (taken < values.size()) knob = values[taken++];
  };
  size_t alphas = 0;
  size_t betas = 0;
  for (const std::string& name : activation_names(call.node())) {
    const auto* found = std::ranges::find(kActivations, name, &Activation::name);
    require(found != std::end(kActivations), "'{}' is not an activation", name);
    Activation activation = *found;
    if (activation.knob_count > 0) take("activation_alpha", alphas, activation.knobs.alpha);
    if (activation.knob_count > 1) take("activation_beta", betas, activation.knobs.beta);
    all.push_back(activation);
  }
  return all;
}

// One direction's weights, and the step that they make.
struct Cell {
  const Node& node;
  int64_t width;
  std::span<const double> weights;
  std::span<const double> recurrence;
  std::span<const double> bias;
  std::span<const double> peepholes;
  std::span<const Activation> activations;
  double limit = node.attributes().get_or<float>("clip", std::numeric_limits<float>::infinity());

  void step(std::span<const double> x, std::span<double> hidden, std::span<double> cell) const {
    Vector gates = affine(weights, x, bias.first(bias.size() / 2));
    if (node.is("GRU")) return gru_step(gates, hidden);
    const Vector recurrent = affine(recurrence, hidden, bias.last(bias.size() / 2));
    std::ranges::transform(gates, recurrent, gates.begin(), std::plus());
    if (node.is("LSTM")) return lstm_step(gates, hidden, cell);
    for (int64_t k = 0; k < width; ++k) hidden[k] = activate(0, gates[k]);
  }

  static Vector affine(std::span<const double> matrix, std::span<const double> x, std::span<const double> offset) {
    Vector result(offset.begin(), offset.end());
    add_product(matrix.data(), x.data(), result.data(), std::ssize(result), std::ssize(x), 1);
    return result;
  }

  double activate(size_t which, double x) const { return activations[which](std::min(std::max(x, -limit), limit)); }

  // The gates are: input, output, forget, cell.
  void lstm_step(const Vector& gates, std::span<double> hidden, std::span<double> cell) const {
    const bool is_coupled = flag(node, "input_forget");
    for (int64_t k = 0; k < width; ++k) {
      const auto gate = [&](int64_t index) {
        return activate(0, gates[index * width + k] + peepholes[index * width + k] * cell[k]);
      };
      const double input = gate(0);
      cell[k] = (is_coupled ? 1 - input : gate(2)) * cell[k] + input * activate(1, gates[3 * width + k]);
      hidden[k] = gate(1) * activations[2](cell[k]);
    }
  }

  // The gates are: update, reset, hidden.
  void gru_step(const Vector& gates, std::span<double> hidden) const {
    const bool resets_last = flag(node, "linear_before_reset");
    const Vector recurrent = affine(recurrence, hidden, bias.subspan(3 * width, 2 * width));
    const auto gate = [&](int64_t at) { return activate(0, gates[at] + recurrent[at]); };
    Vector source(hidden.begin(), hidden.end());
    for (int64_t k = 0; k < width && !resets_last; ++k) source[k] *= gate(width + k);
    const Vector recalled = affine(recurrence.last(width * width), source, bias.last(width));
    for (int64_t k = 0; k < width; ++k) {
      const double candidate = activate(1, gates[2 * width + k] + recalled[k] * (resets_last ? gate(width + k) : 1));
      hidden[k] = (1 - gate(k)) * candidate + gate(k) * hidden[k];
    }
  }
};

// Works with the time axis first.
class Layer {
 public:
  explicit Layer(const Call& call)
      : call_(call),
        type_(call.tensor(kInput).type()),
        swap_(flag(call.node(), "layout") ? Ints{1, 0, 2} : Ints{0, 1, 2}),
        directions_(direction_count(call.node())),
        activations_(activations_of(call)) {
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
    const bool backward = direction == 1 || call_.attribute<std::string>("direction") == "reverse";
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
  const auto kernel = [](const Call& call) { return Layer(call).run(); };
  for (const Name op : {"RNN", "GRU", "LSTM"}) {
    all.push_back({.op = op, .infer = infer_recurrent, .kernel = kernel, .cost = recurrent_cost});
  }
}

}  // namespace regraft::ops
