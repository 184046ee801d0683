#pragma once

#include <optional>
#include <vector>

#include "regraft/passes/recurrent/cell.h"

namespace regraft::passes {

// An activation of a pre-activation that should be linear.
struct Gate {
  Activation activation;
  std::optional<float> clip;
  Polynomial argument;
};

// A state update that has the form of a cell. The numbers are atoms.
struct Update {
  CellKind kind = CellKind::RNN;
  std::vector<State> states;
  // In ONNX's order.
  std::vector<Gate> gates;
  int hidden = 0;
  // GRU's reset gate.
  std::optional<int> reset;
  // LSTM's cell state before and after, and what is applied to the latter.
  std::optional<int> memory;
  std::optional<int> fresh_memory;
  Activation output;
  bool is_coupled = false;
};

// Reads the gates as linear forms and packs their weights. Throws an Error that says what else a gate holds.
FoundCell pack_gates(const Update& update, Algebra& algebra, Patch& patch);

}  // namespace regraft::passes
