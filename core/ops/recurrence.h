#pragma once

#include <string_view>
#include <vector>

#include "regraft/core/graph.h"

// What the attributes of RNN, GRU and LSTM mean. They mean the same in one step of each, which is an op of our own:
//
//   RNNCell (X[B,I], H[B,Hs],    W[Hs,I],  R[Hs,Hs],  B?[2Hs])          -> H
//   GRUCell (X,      H,          W[3Hs,I], R[3Hs,Hs], B?[6Hs])          -> H
//   LSTMCell(X,      H, C[B,Hs], W[4Hs,I], R[4Hs,Hs], B?[8Hs], P?[3Hs]) -> H, C
//
// TotalRNN, TotalGRU and TotalLSTM are our own too. They are ONNX's ops with a promise that runtimes do not keep for
// those: an empty batch gives empty results, and a sequence with no steps ends in its initial state. With has_steps=1,
// X is known to have a step.
//
// The attributes of our own ops are all optional. Each function throws an Error if the attributes make no sense.
namespace regraft {

enum class CellKind { RNN, GRU, LSTM };

// Of a sequence op or a cell.
CellKind cell_kind(const Node& node);
int64_t gate_count(CellKind kind);
inline int64_t gate_count(const Node& node) { return gate_count(cell_kind(node)); }
inline size_t state_count(CellKind kind) { return kind == CellKind::LSTM ? 2 : 1; }
int64_t direction_count(const Node& node);

struct Activation {
  // As ONNX spells it.
  std::string_view name;
  // How many of alpha and beta it takes.
  int knob_count = 0;
  float alpha = 0;
  float beta = 0;

  double operator()(double x) const;
  bool operator==(const Activation&) const = default;
};

// With the defaults of the op of the same name. Null if there is none. Case does not matter.
const Activation* find_activation(std::string_view name);
std::vector<Activation> default_activations(CellKind kind);

struct Activations {
  // One direction's, and then the other's.
  std::vector<Activation> all;
  // Whether runtimes agree on which alpha and beta each one gets.
  bool is_portable = true;
};

Activations activations_of(const Node& node);

}  // namespace regraft
