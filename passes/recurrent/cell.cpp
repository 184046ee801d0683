// The forms of the three updates, where f, i, o and z are gates, or 1 less gates, and g and k are activations:
//
//   RNN   h' = g
//   GRU   h' = z h + (1 - z) g
//   LSTM  c' = f c + i g,  h' = o k(c')
#include "regraft/passes/recurrent/cell.h"

#include <algorithm>
#include <set>

#include "regraft/core/error.h"
#include "regraft/passes/recurrent/gates.h"
#include "regraft/passes/recurrent/layer.h"
#include "regraft/passes/recurrent/weights.h"

namespace regraft::passes {
namespace {

constexpr Activation kIdentity{"Affine", 2, 1, 0};

// Before any ops that only rearrange it.
View unwrapped(View view, const Node& loop) {
  while (const Node* node = view.value->producer()) {
    const auto earlier = step_back(view, loop);
    if (!earlier || !is_whole(*earlier) || node->is("Gather")) break;
    view = *earlier;
  }
  return view;
}

View fresh_part(const State& state) {
  const Node* where = state.next.value->produced_by("Where");
  for (size_t kept = 1; where && kept <= 2; ++kept) {
    const Node& loop = state.port->node();
    if (origin(broadcast_from(state.next, where->operand(kept)), loop) != state.previous) continue;
    return unwrapped(broadcast_from(state.next, where->operand(3 - kept)), loop);
  }
  return state.next;
}

// Whether 1 - f(x) is f(-x).
bool is_symmetric(const Activation& f) { return f.name == "Sigmoid" || (f.name == "HardSigmoid" && f.beta == 0.5F); }

class Recognizer {
 public:
  explicit Recognizer(const State& hidden)
      : algebra_(hidden.port->node()), update_{.states = {hidden}, .hidden = algebra_.name(hidden.previous)} {}

  FoundCell pack(Patch& patch) { return pack_gates(update_, algebra_, patch); }

  bool is_gru() {
    const auto [kept, rest] = divide(algebra_.expand(update_.states[0].fresh), update_.hidden);
    for (const int atom : activations_in(rest)) {
      if (rest != (number(1) - kept) * variable(atom)) continue;
      const auto update = gate(kept);
      const Gate candidate = gate(atom);
      update_.reset = reset_in(candidate.argument);
      if (!update) continue;
      require(update_.reset, "the update is a GRU's, but there is no reset gate");
      update_.kind = CellKind::GRU;
      update_.gates = {*update, gate(*update_.reset), candidate};
      return true;
    }
    return false;
  }

  bool is_rnn() {
    const Polynomial next = algebra_.expand(update_.states[0].fresh);
    if (const auto outer = scaled_activation(next)) {
      update_.gates = {*outer};
    } else if (std::ranges::any_of(next, [&](const auto& term) { return is_product(term.first); })) {
      update_.gates = {{kIdentity, std::nullopt, next}};
    }
    return !update_.gates.empty();
  }

  bool is_lstm(const State& memory) {
    update_.memory = algebra_.name(memory.previous);
    const auto [kept, added] = divide(algebra_.expand(memory.fresh), *update_.memory);
    if (kept.empty()) return false;
    update_.fresh_memory = algebra_.name(memory.fresh);
    // On the steps that count, a masked state is the fresh one.
    algebra_.name(memory.next, update_.fresh_memory);
    const auto output = output_gate(algebra_.expand(update_.states[0].fresh));
    if (!output) return false;
    for (const int atom : activations_in(added)) {
      const auto [admitted, rest] = divide(added, atom);
      const auto input = rest.empty() ? gate(admitted) : std::nullopt;
      std::optional<Gate> forget = gate(kept);
      if (!input || input->activation != output->activation || reads_memory(gate(atom))) continue;
      update_.is_coupled = kept + admitted == number(1) && lone_atom(admitted);
      if (update_.is_coupled) forget = input;
      if (!forget) return false;
      update_.kind = CellKind::LSTM;
      update_.states.push_back(memory);
      update_.gates = {*input, *output, *forget, gate(atom)};
      return true;
    }
    return false;
  }

 private:
  bool is_product(const Monomial& monomial) const {
    return monomial.size() == 1 && algebra_.atom(monomial[0]).kind == Atom::Kind::Product;
  }

  bool reads_memory(const Gate& gate) const { return !divide(gate.argument, *update_.memory).quotient.empty(); }

  std::set<int> activations_in(const Polynomial& polynomial) const {
    std::set<int> found;
    for (const auto& [monomial, coefficient] : polynomial) found.insert_range(monomial);
    std::erase_if(found, [&](int atom) { return algebra_.atom(atom).kind != Atom::Kind::Activation; });
    return found;
  }

  Gate gate(int number) {
    const Atom atom = algebra_.atom(number);
    return {atom.activation, atom.clip, algebra_.expand(atom.view)};
  }

  std::optional<Gate> gate(const Polynomial& polynomial) {
    for (const int atom : activations_in(polynomial)) {
      if (polynomial == variable(atom)) return gate(atom);
      if (polynomial != number(1) - variable(atom)) continue;
      Gate mirrored = gate(atom);
      if (is_symmetric(mirrored.activation)) {
        mirrored.argument = number(0) - mirrored.argument;
      } else if (mirrored.activation.name == "HardSigmoid" && !mirrored.clip) {
        const Activation& f = mirrored.activation;
        mirrored.argument = number((1 - 2.0 * f.beta) / f.alpha) - mirrored.argument;
      } else {
        break;
      }
      return mirrored;
    }
    return std::nullopt;
  }

  std::optional<Gate> scaled_activation(const Polynomial& polynomial) {
    const std::set<int> atoms = activations_in(polynomial);
    if (polynomial.size() != 1 || atoms.size() != 1 || polynomial.begin()->first.size() != 1) return std::nullopt;
    Gate found = gate(*atoms.begin());
    const double scale = polynomial.begin()->second;
    if (scale != 1 && found.activation.name != "Tanh") return std::nullopt;
    if (scale != 1) found.activation = {"ScaledTanh", 2, static_cast<float>(scale), 1};
    return found;
  }

  // It multiplies the product with the state, or the state before that product.
  std::optional<int> reset_in(const Polynomial& candidate) {
    std::set<int> found = activations_in(candidate);
    for (const auto& [monomial, coefficient] : candidate) {
      for (const int number : monomial) {
        const Atom atom = algebra_.atom(number);
        if (atom.kind != Atom::Kind::Product || atom.view.time != kNoAxis) continue;
        found.merge(activations_in(divide(algebra_.expand(atom.view), update_.hidden).quotient));
      }
    }
    return found.empty() ? std::nullopt : std::optional(*found.begin());
  }

  std::optional<Gate> output_gate(const Polynomial& next) {
    const auto beside = [&](int atom, const Activation& activation) {
      const auto [quotient, rest] = divide(next, atom);
      update_.output = activation;
      return rest.empty() ? gate(quotient) : std::nullopt;
    };
    for (const int atom : activations_in(next)) {
      const Gate applied = gate(atom);
      if (!applied.clip && applied.argument == variable(*update_.fresh_memory)) return beside(atom, applied.activation);
    }
    return beside(*update_.fresh_memory, kIdentity);
  }

  Algebra algebra_;
  Update update_;
};

// The body already says what it is.
FoundCell read_cell_op(const State& hidden, const std::optional<State>& memory, const Node& node, Patch& patch) {
  const Node& loop = hidden.port->node();
  const auto view_of = [&](Value* value) {
    require(value && value->rank() == 2, "an operand of the cell is not a matrix");
    View view{value, {}, hidden.fresh.batch};
    const auto features = feature_shape(view);
    require(features && hidden.fresh.batch != 1, "a size in the cell is not fixed");
    view.at = identity_permutation(element_count(*features));
    return entry(view, loop);
  };
  FoundCell cell{cell_kind(node), {hidden}, {view_of(node.operand(0))}};
  require(cell.inputs[0].time != kNoAxis, "the cell's input is not a slice");
  if (memory) cell.states.push_back(*memory);
  const size_t count = cell.states.size();
  for (size_t k = 0; k < count; ++k) {
    require(view_of(node.operand(1 + k)) == cell.states[k].previous,
            "the cell's states are not carried straight back to it");
  }
  size_t index = 1 + count;
  for (Value** slot : {&cell.weights, &cell.recurrence, &cell.bias, &cell.peepholes}) {
    Value* operand = node.operand(index++);
    require(is_invariant(operand, loop), "the cell's weights change from trip to trip");
    if (operand) *slot = computed(patch, "Unsqueeze", {outside(patch, operand, loop), patch.list({0})});
  }
  cell.attributes = node.attributes();
  cell.products = {&node};
  return cell;
}

}  // namespace

std::vector<State> states_of(Port& carry) {
  const auto& shape = carry.result()->shape();
  if (!shape || !is_float(carry.result()->element_type()) || carry.parameter()->rank() != shape->size()) return {};
  std::vector<State> states;
  for (int64_t batch = kNoAxis; batch < std::ssize(*shape); ++batch) {
    View next{carry.result(), {}, batch};
    const auto features = feature_shape(next);
    if (!features || (batch != kNoAxis && (*shape)[batch] == 1)) continue;
    constexpr int64_t kMaxWidth = 1 << 16;
    const int64_t width = element_count(*features);
    if (width > kMaxWidth || (width > 1 && !std::ranges::contains(*features, width))) continue;
    next.at = identity_permutation(width);
    State state{&carry, {carry.parameter(), next.at, batch}, unwrapped(next, carry.node())};
    if (feature_shape(state.previous) != features) continue;
    state.fresh = fresh_part(state);
    if (is_whole(state.fresh)) states.push_back(state);
  }
  return states;
}

std::vector<std::optional<State>> partners_of(const State& hidden) {
  std::vector<std::optional<State>> partners;
  for (Port* carry : hidden.port->node().ports(Role::Carry)) {
    if (carry == hidden.port) continue;
    for (const State& state : states_of(*carry)) {
      const bool has_rows_alike = (state.next.batch == kNoAxis) == (hidden.next.batch == kNoAxis);
      if (has_rows_alike && state.next.at == hidden.next.at) partners.emplace_back(state);
    }
  }
  partners.emplace_back();
  return partners;
}

std::optional<FoundCell> find_cell(const State& hidden, const std::optional<State>& memory, Patch& patch) {
  const Node* node = hidden.fresh.value->producer();
  if (node && node->op() == cell_op(cell_kind(*node))) {
    Values results{hidden.fresh.value};
    if (memory) results.push_back(memory->fresh.value);
    if (results.size() != state_count(cell_kind(*node)) || !std::ranges::equal(results, node->outputs()))
      return std::nullopt;
    return read_cell_op(hidden, memory, *node, patch);
  }
  if (memory) {
    Recognizer lstm(hidden);
    return lstm.is_lstm(*memory) ? std::optional(lstm.pack(patch)) : std::nullopt;
  }
  if (Recognizer gru(hidden); gru.is_gru()) return gru.pack(patch);
  if (Recognizer rnn(hidden); rnn.is_rnn()) return rnn.pack(patch);
  return std::nullopt;
}

void set_activations(Attributes& attributes, CellKind kind, const std::vector<Activation>& activations) {
  const std::vector<Activation> usual = default_activations(kind);
  Strings names;
  Floats alphas;
  Floats betas;
  bool is_usual = true;
  for (const Activation& activation : activations) {
    is_usual &= activation == usual[names.size() % usual.size()];
    names.emplace_back(activation.name);
    if (activation.knob_count > 0) alphas.push_back(activation.alpha);
    if (activation.knob_count > 1) betas.push_back(activation.beta);
  }
  for (const char* name : {"activations", "activation_alpha", "activation_beta"}) attributes.erase(name);
  if (!is_usual) attributes.set("activations", names);
  if (!alphas.empty()) attributes.set("activation_alpha", alphas);
  if (!betas.empty()) attributes.set("activation_beta", betas);
}

}  // namespace regraft::passes
