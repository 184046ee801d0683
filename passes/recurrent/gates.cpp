#include "regraft/passes/recurrent/gates.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/passes/recurrent/weights.h"

namespace regraft::passes {
namespace {

constexpr size_t kOutputGate = 1;
constexpr size_t kGruCandidate = 2;
constexpr size_t kLstmCandidate = 3;

// Sorts the terms of each gate by what they multiply.
class LinearForms {
 public:
  LinearForms(const Update& update, Algebra& algebra)
      : update_(update),
        algebra_(algebra),
        loop_(update.states[0].port->node()),
        width_(std::ssize(update.states[0].next.at)),
        recurrence_(update.gates.size()),
        bias_(update.gates.size()),
        reset_bias_(update.gates.size()),
        peepholes_(kLstmCandidate) {
    for (size_t gate = 0; gate < update.gates.size(); ++gate) {
      for (const auto& [monomial, coefficient] : update.gates[gate].argument) add(gate, monomial, coefficient);
    }
  }

  void pack(FoundCell& cell, Patch& patch) const {
    const auto is_full = [](const Gates& gates) { return std::ranges::none_of(gates, &Block::empty); };
    const auto is_blank = [](const Gates& gates) { return std::ranges::all_of(gates, &Block::empty); };
    // Zeros in place of a missing matrix would turn an infinity into NaN.
    require(is_full(recurrence_), "a gate does not multiply the state by a matrix");
    require(!inputs_.empty() && std::ranges::all_of(weights_, is_full), "a gate does not take the input");
    require(resets_last_ || is_blank(reset_bias_), "the reset gate is applied both before and after the product");

    const Packer packer{patch, loop_, update_.states[0].next.value->element_type(), width_};
    Values weights;
    for (const Gates& gates : weights_) weights.push_back(packer.pack(gates));
    cell.inputs = inputs_;
    cell.weights = joined(patch, weights, 2);
    cell.recurrence = packer.pack(recurrence_);
    if (!is_blank(bias_) || !is_blank(reset_bias_)) {
      cell.bias = joined(patch, {packer.pack(bias_), packer.pack(reset_bias_)}, 1);
    }
    if (!is_blank(peepholes_)) cell.peepholes = packer.pack(peepholes_);
    if (resets_last_) cell.attributes.set("linear_before_reset", int64_t{1});
  }

 private:
  using Gates = std::vector<Block>;

  void add(size_t gate, const Monomial& monomial, double coefficient) {
    Term term{std::vector(width_, coefficient)};
    Monomial variables;
    bool is_reset = false;
    for (const int number : monomial) {
      if (const Atom atom = algebra_.atom(number); atom.kind == Atom::Kind::Invariant) {
        term.factors.push_back(atom.weights);
      } else if (!is_reset && gate == kGruCandidate && number == update_.reset) {
        is_reset = true;
      } else {
        variables.push_back(number);
      }
    }
    for (const int number : variables) check_understood(number);
    require(variables.size() <= 1, "a gate is not linear in the input and the state");
    if (variables.empty()) return (is_reset ? reset_bias_ : bias_)[gate].push_back(term);
    const Atom atom = algebra_.atom(variables[0]);
    if (atom.kind == Atom::Kind::Product) {
      term.factors.push_back(atom.weights);
      return add_product(gate, atom.view, term, is_reset);
    }
    require(gate < kLstmCandidate && variables[0] == (gate == kOutputGate ? update_.fresh_memory : update_.memory),
            "a gate reads a state in a way that the op does not");
    peepholes_[gate].push_back(term);
  }

  void add_product(size_t gate, const View& data, Term term, bool is_reset) {
    if (data.time != kNoAxis) {
      require(!is_reset, "the reset gate is applied to the input");
      require(!data.unmerged, "the input's steps and rows share an axis");
      const auto index = std::ranges::find(inputs_, data) - inputs_.begin();
      if (index == std::ssize(inputs_)) {
        inputs_.push_back(data);
        weights_.emplace_back(update_.gates.size());
      }
      return weights_[index][gate].push_back(term);
    }
    const bool needs_reset = update_.reset && gate == kGruCandidate;
    Polynomial wanted = variable(update_.hidden);
    if (needs_reset && !is_reset) wanted = wanted * variable(*update_.reset);
    const Polynomial found = algebra_.expand(data);
    require(found.size() == 1 && found.begin()->first == wanted.begin()->first,
            "a product takes something other than a slice or the hidden state");
    for (double& scale : term.scale) scale *= found.begin()->second;
    if (needs_reset) {
      require(recurrence_[gate].empty() || resets_last_ == is_reset,
              "the reset gate is applied both before and after the product");
      resets_last_ = is_reset;
    }
    recurrence_[gate].push_back(term);
  }

  void check_understood(int number) const {
    const Atom atom = algebra_.atom(number);
    if (atom.kind == Atom::Kind::Product || number == update_.hidden || number == update_.memory ||
        number == update_.fresh_memory) {
      return;
    }
    require(atom.kind != Atom::Kind::Activation, "a gate holds a second activation");
    require(atom.view.time == kNoAxis, "a gate adds a slice that is not the result of a product");
    require(!is_invariant(atom.view, loop_), "a gate adds an invariant that differs between rows");
    if (const Node* node = atom.view.value->producer()) fail("a gate passes through {}", node->op());
    fail("a gate reads a carry that is not the cell's");
  }

  const Update& update_;
  Algebra& algebra_;
  const Node& loop_;
  int64_t width_;
  std::vector<View> inputs_;
  // For each input.
  std::vector<Gates> weights_;
  Gates recurrence_, bias_, reset_bias_, peepholes_;
  bool resets_last_ = false;
};

}  // namespace

FoundCell pack_gates(const Update& update, Algebra& algebra, Patch& patch) {
  const std::vector<Gate>& gates = update.gates;
  for (const Gate& gate : gates) {
    require(gate.clip == gates[0].clip, "the gates are not clipped alike");
    require(&gate == &gates.back() || gate.activation == gates[0].activation, "the gates' activations differ");
  }
  FoundCell cell{.kind = update.kind, .states = update.states};
  LinearForms(update, algebra).pack(cell, patch);
  cell.products = algebra.products();

  std::vector activations{gates[0].activation, gates.back().activation, update.output};
  activations.resize(default_activations(update.kind).size());
  set_activations(cell.attributes, update.kind, activations);
  if (gates[0].clip) cell.attributes.set("clip", *gates[0].clip);
  if (update.is_coupled) cell.attributes.set("input_forget", int64_t{1});
  return cell;
}

}  // namespace regraft::passes
