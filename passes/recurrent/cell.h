#pragma once

#include <optional>
#include <vector>

#include "regraft/passes/recurrent/algebra.h"

// Finds an RNN, GRU or LSTM cell in a loop's body.
namespace regraft::passes {

// A carry, as one vector for each row.
struct State {
  Port* port = nullptr;
  // What the body is given, and what it hands back.
  View previous;
  View next;
  // What the cell computes. It is not `next` if a Where chooses between it and `previous`.
  View fresh;

  bool is_masked() const { return fresh != next; }
};

// Each way to read the carry as a state.
std::vector<State> states_of(Port& carry);
// What could be the cell state beside it: other carries of its size, and then nothing.
std::vector<std::optional<State>> partners_of(const State& hidden);

// With the operands that the sequence op takes, in the loop's own graph.
struct FoundCell {
  CellKind kind = CellKind::RNN;
  // H, and then C.
  std::vector<State> states;
  // X is these, side by side.
  std::vector<View> inputs;
  Value* weights = nullptr;
  Value* recurrence = nullptr;
  Value* bias = nullptr;
  Value* peepholes = nullptr;
  Attributes attributes;
  // The nodes that do its heavy work.
  std::vector<const Node*> products;
};

// The LSTM with these states or, with no `memory`, the GRU or RNN. Nothing if the update has another form; throws an
// Error that says why not if it has the form of a cell, but is none.
std::optional<FoundCell> find_cell(const State& hidden, const std::optional<State>& memory, Patch& patch);

// Sets `activations` and their parameters, unless they are the op's defaults.
void set_activations(Attributes& attributes, CellKind kind, const std::vector<Activation>& activations);

}  // namespace regraft::passes
