// LSTM, GRU and RNN become a loop over a cell, and a cell becomes plain ops.
#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/core/forbidding.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/recurrent/cell.h"
#include "regraft/passes/recurrent/family.h"
#include "regraft/passes/recurrent/layer.h"
#include "regraft/passes/recurrent/weights.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

bool is_set(const Node& node, std::string_view flag) { return node.attributes().get_or<int64_t>(flag, 0) != 0; }

std::vector<Activation> agreed_activations(const Node& node) {
  const Activations activations = activations_of(node);
  require(activations.is_portable, "runtimes disagree on which parameters each activation gets");
  return activations.all;
}

// A cell's results, in plain ops.
class PlainCell {
 public:
  PlainCell(const Node& cell, Patch& patch)
      : cell_(cell),
        patch_(patch),
        states_(state_count(cell_kind(cell))),
        activations_(agreed_activations(cell)),
        x_(cell.operand(0)),
        hidden_(cell.operand(1)) {
    for (size_t k = 0; k <= states_ + 2; ++k) required_operand(cell, k);
    const auto& recurrence = cell.operand(states_ + 2)->shape();
    width_ = cell.attributes().get_or<int64_t>(
        "hidden_size", recurrence && recurrence->size() == 2 ? recurrence->back().constant().value_or(0) : 0);
    require(width_ > 0, "the hidden size is unknown");
  }

  Values results() {
    const int64_t gates = gate_count(cell_);
    Value* projected = affine(x_, cell_.operand(states_ + 1), bias(0, gates));
    if (cell_kind(cell_) == CellKind::GRU) return {gru(split(projected, gates))};
    Value* sum = add(projected, affine(hidden_, cell_.operand(states_ + 2), bias(gates, 2 * gates)));
    return cell_kind(cell_) == CellKind::LSTM ? lstm(split(sum, gates)) : Values{gate(0, sum)};
  }

 private:
  Value* add(Value* a, Value* b) { return b ? patch_.add("Add", {a, b}) : a; }
  Value* mul(Value* a, Value* b) { return b ? patch_.add("Mul", {a, b}) : nullptr; }
  Value* constant(double value) { return patch_.constant(Tensor::from_doubles(x_->element_type(), {}, {{value}})); }
  Value* one_less(Value* value) { return patch_.add("Sub", {constant(1), value}); }

  // The rows for some of the gates.
  Value* rows(Value* weights, int64_t begin, int64_t end) {
    if (!weights) return nullptr;
    return computed(patch_, "Slice", {weights, patch_.list({begin * width_}), patch_.list({end * width_})});
  }
  Value* bias(int64_t begin, int64_t end) { return rows(cell_.operand(states_ + 3), begin, end); }

  Value* affine(Value* data, Value* weights, Value* offset) {
    return add(patch_.add("MatMul", {data, computed(patch_, "Transpose", {weights}, {{"perm", Ints{1, 0}}})}), offset);
  }

  Values split(Value* value, int64_t count) {
    const Node& node =
        patch_.add_node("Split", {value, patch_.list(Ints(count, width_))}, {{"axis", int64_t{1}}}, count);
    return {node.outputs().begin(), node.outputs().end()};
  }

  Value* activate(size_t which, Value* value) {
    const Activation& f = activations_[which];
    if (f.name == "Affine") return add(mul(value, constant(f.alpha)), constant(f.beta));
    if (f.name == "ScaledTanh") return mul(patch_.add("Tanh", {mul(value, constant(f.beta))}), constant(f.alpha));
    Attributes knobs;
    if (f.knob_count > 0) knobs.set("alpha", f.alpha);
    if (f.knob_count > 1) knobs.set("beta", f.beta);
    return patch_.add(f.name, {value}, knobs);
  }

  Value* gate(size_t activation, Value* value) {
    const auto* limit = cell_.attributes().find<float>("clip");
    return activate(activation, limit ? patch_.add("Clip", {value, constant(-*limit), constant(*limit)}) : value);
  }

  Values lstm(const Values& sums) {
    const auto peeping = [&](int64_t index, Value* memory) {
      return gate(0, add(sums[index], mul(memory, rows(cell_.operand(states_ + 4), index, index + 1))));
    };
    Value* before = cell_.operand(2);
    Value* input = peeping(0, before);
    Value* kept = mul(is_set(cell_, "input_forget") ? one_less(input) : peeping(2, before), before);
    Value* after = add(kept, mul(input, gate(1, sums[3])));
    Value* output = peeping(1, after);
    return {mul(output, activate(2, after)), after};
  }

  Value* gru(const Values& projected) {
    Value* recurrence = cell_.operand(states_ + 2);
    const bool resets_last = is_set(cell_, "linear_before_reset");
    const int64_t fused = resets_last ? 3 : 2;
    const Values recalled = split(affine(hidden_, rows(recurrence, 0, fused), bias(3, 3 + fused)), fused);
    Value* update = gate(0, add(projected[0], recalled[0]));
    Value* reset = gate(0, add(projected[1], recalled[1]));
    Value* past =
        resets_last ? mul(reset, recalled[2]) : affine(mul(reset, hidden_), rows(recurrence, 2, 3), bias(5, 6));
    Value* candidate = gate(1, add(projected[2], past));
    Value* taken = mul(one_less(update), candidate);
    return add(taken, mul(update, hidden_));
  }

  const Node& cell_;
  Patch& patch_;
  size_t states_;
  std::vector<Activation> activations_;
  Value* x_;
  Value* hidden_;
  int64_t width_ = 0;
};

Outcome lower_cell(Node& cell, Patch& patch) {
  const Values results = PlainCell(cell, patch).results();
  for (size_t k = 0; k < cell.outputs().size(); ++k) patch.replace(cell.output(k), results[k]);
  return applied();
}

// A layer's results, from one loop for each direction. Without ports, a loop gathers its steps and stacks forward.
class Loops {
 public:
  Loops(const Node& layer, Patch& patch, bool uses_ports)
      : layer_(layer),
        patch_(patch),
        uses_ports_(uses_ports),
        swap_(is_set(layer, "layout") ? Ints{1, 0, 2} : Ints{0, 1, 2}),
        x_(transpose(patch, layer.operand(kX), swap_)),
        steps_(size_of(patch, x_, 0)),
        lengths_(layer.operand(kLengths)) {
    if (lengths_) lengths_ = patch.add("Unsqueeze", {as_i64(lengths_), patch.list({1})});
  }

  // Nothing if the target cannot hold the loops.
  std::optional<Values> results() {
    std::vector<Values> parts(1 + state_count(cell_kind(layer_)));
    for (int64_t direction = 0; direction < direction_count(layer_); ++direction) {
      const Values outputs = add_direction(direction);
      if (outputs.empty()) return std::nullopt;
      for (size_t k = 0; k < parts.size(); ++k) {
        parts[k].push_back(patch_.add("Unsqueeze", {outputs[k], patch_.list({k == 0 ? 1 : 0})}));
      }
    }
    Values results{
        transpose(patch_, joined(patch_, parts[0], 1), is_identity(swap_) ? Ints{0, 1, 2, 3} : Ints{2, 0, 1, 3})};
    for (size_t k = 1; k < parts.size(); ++k) results.push_back(transpose(patch_, joined(patch_, parts[k], 0), swap_));
    return results;
  }

 private:
  Value* as_i64(Value* value) { return patch_.add("Cast", {value}, {{"to", static_cast<int64_t>(ElementType::I64)}}); }
  Value* zero() { return patch_.constant(TensorBuffer(x_->element_type(), {}).finish()); }

  Value* share(Value* value, int64_t direction) {
    if (!value) return nullptr;
    if (direction_count(layer_) == 1) return computed(patch_, "Squeeze", {value, patch_.list({0})});
    return computed(patch_, "Gather", {value, scalar(patch_, direction)});
  }

  Values step(Values operands, int64_t direction) {
    const CellKind kind = cell_kind(layer_);
    const size_t count = operands.size() - 1;
    for (const size_t k : {kW, kR, kB, kP}) operands.push_back(share(layer_.operand(k), direction));
    Attributes attributes = layer_.attributes();
    for (const char* name : {"direction", "layout", "has_steps"}) attributes.erase(name);
    const std::vector<Activation> all = agreed_activations(layer_);
    const auto each = std::ssize(default_activations(kind));
    set_activations(attributes, kind, {all.begin() + direction * each, all.begin() + (direction + 1) * each});
    const Node& cell = patch_.add_node(cell_op(kind), operands, attributes, count);
    if (patch_.target().objection(cell)) return PlainCell(cell, patch_).results();
    return {cell.outputs().begin(), cell.outputs().end()};
  }

  // Y, and then the final states.
  Values add_direction(int64_t direction) {
    const bool backward = direction == 1 || layer_.attributes().get_or<std::string>("direction", "") == "reverse";
    Node& loop = patch_.add_loop(layer_.graph(), steps_);
    Value* time = nullptr;
    if (lengths_ || !uses_ports_) {
      time = iteration_of(patch_, loop);
      if (backward) time = patch_.add("Sub", {patch_.add("Sub", {steps_, scalar(patch_, 1)}), time});
    }
    Values operands{uses_ports_ ? patch_.add_port(loop, {Role::Slice, 0, backward}, x_).parameter()
                                : pick(patch_, x_, 0, time)};
    for (size_t k = 0; k < state_count(cell_kind(layer_)); ++k) {
      Value* given = layer_.operand(kInitialH + k);
      Value* initial = share(given ? transpose(patch_, given, swap_) : zero_state(patch_, layer_, x_), direction);
      operands.push_back(patch_.add_port(loop, {Role::Carry}, initial).parameter());
    }
    const Values fresh = step(operands, direction);
    Value* is_active = lengths_ ? patch_.add("Less", {time, lengths_}) : nullptr;
    const auto masked = [&](Value* value, Value* idle) {
      return is_active ? patch_.add("Where", {is_active, value, idle}) : value;
    };
    Value* y =
        patch_.add_port(loop, {Role::Stack, 0, backward && uses_ports_}, nullptr, {masked(fresh[0], zero())}).output();
    Values outputs{backward && !uses_ports_ ? reverse(patch_, y, 0) : y};
    for (size_t k = 0; k < fresh.size(); ++k) {
      const Port& carry = *operands[1 + k]->port();
      patch_.set(*carry.result_uses()[0], masked(fresh[k], carry.parameter()));
      outputs.push_back(as_the_runtime_ends(carry.output(), layer_.operand(kInitialH + k)));
    }
    return uses_ports_ && patch_.target().objection(loop) ? Values() : outputs;
  }

  // The runtime's own op ends a sequence with no steps in zeros.
  Value* as_the_runtime_ends(Value* final, const Value* initial) {
    if (!initial || is_total(layer_) || !patch_.target().quirks.recurrent_op_needs_data) return final;
    if (!lengths_ && !may_lack_steps(layer_)) return final;
    return patch_.add("Where", {is_nonzero(patch_, lengths_ ? lengths_ : steps_), final, zero()});
  }

  const Node& layer_;
  Patch& patch_;
  bool uses_ports_;
  Ints swap_;
  Value* x_;
  Value* steps_;
  // As i64[batch, 1].
  Value* lengths_;
};

Outcome lower_layer(Node& layer, Patch& patch) {
  for (const size_t k : {kX, kW, kR}) required_operand(layer, k);
  std::optional<Values> results = Loops(layer, patch, true).results();
  if (!results) {
    patch.roll_back();
    results = Loops(layer, patch, false).results();
  }
  for (size_t k = 0; k < layer.outputs().size(); ++k) patch.replace(layer.output(k), results->at(k));
  return applied();
}

std::vector<Name> layer_ops() { return {"LSTM", "GRU", "RNN"}; }
std::vector<Name> cell_ops() { return {"LSTMCell", "GRUCell", "RNNCell"}; }

Rewrite where_needed(std::string name, std::vector<Name> roots, Outcome (*lower)(Node&, Patch&)) {
  return {std::move(name), std::move(roots), [lower](Node& node, Patch& patch) {
            return must_go(node, patch.target()) ? lower(node, patch) : declined();
          }};
}

}  // namespace

// PyTorch writes nn.LSTMCell as an LSTM over one step. As a cell, it lets the loop around it be raised.
Outcome open_single_step(Node& layer, Patch& patch) {
  const auto comes_from = [](const Value* value, Role role) {
    while (value && value->producer() && only_reshapes(*value->producer())) value = value->producer()->operand(0);
    return value && !value->producer() && value->port() && value->port()->role() == role;
  };
  if (!comes_from(layer.operand(kInitialH), Role::Carry) || direction_count(layer) != 1) return declined();
  if (input_size(layer, is_set(layer, "layout") ? 1 : 0) != 1) return declined();
  if (!comes_from(layer.operand(kX), Role::Slice)) return declined("its input is not a slice of the loop");
  return lower_layer(layer, patch);
}

Pass lower_recurrent_ops() {
  return {
      .name = "lower-recurrent-ops",
      .summary = "Turn LSTM, GRU and RNN into loops over a cell",
      .is_default = false,
      .rewrites = [](const PassOptions&) { return std::vector<Rewrite>{{"layer-to-loop", layer_ops(), lower_layer}}; }};
}

Pass lower_cells() {
  return {.name = "lower-cells",
          .summary = "Turn LSTMCell, GRUCell and RNNCell into plain ops",
          .is_default = false,
          .rewrites = [](const PassOptions&) { return std::vector<Rewrite>{{"cell-to-ops", cell_ops(), lower_cell}}; }};
}

Pass legalize_recurrent_ops() {
  return {.name = "legalize-recurrent-ops",
          .summary = "Guard raised layers against empty inputs, and lower the layers and cells that the target lacks",
          .group = std::string(kLegalizeGroup),
          .rewrites = [](const PassOptions&) {
            std::vector<Name> layers = layer_ops();
            layers.append_range(total_ops());
            return std::vector{Rewrite{"guard-layer", total_ops(), guard_layer},
                               where_needed("lower-layer", layers, lower_layer),
                               where_needed("lower-cell", cell_ops(), lower_cell)};
          }};
}

}  // namespace regraft::passes
