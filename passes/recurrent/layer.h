#pragma once

#include <vector>

#include "regraft/core/ops/recurrence.h"
#include "regraft/patterns/rewrite.h"

// What the rewrites of whole recurrent layers share.
namespace regraft::passes {

enum LayerOperand : size_t { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kP };

inline Name sequence_op(CellKind kind) {
  return kind == CellKind::LSTM ? "LSTM" : kind == CellKind::GRU ? "GRU" : "RNN";
}
inline Name total_op(CellKind kind) { return Name("Total" + sequence_op(kind).text()); }
inline Name cell_op(CellKind kind) { return Name(sequence_op(kind).text() + "Cell"); }
inline std::vector<Name> total_ops() { return {"TotalLSTM", "TotalGRU", "TotalRNN"}; }
inline bool is_total(const Node& layer) { return layer.op() == total_op(cell_kind(layer)); }

// One of X's sizes, which may be unknown.
Dim input_size(const Node& layer, size_t axis);
bool may_lack_steps(const Node& layer);
// Zeros of the type of `like`, for an i64 vector of sizes.
Value* zeros(Patch& patch, const Value* like, Value* shape);
// Zeros in the shape of a final state, given X with its steps first.
Value* zero_state(Patch& patch, const Node& layer, Value* x);
Value* is_nonzero(Patch& patch, Value* value);

Outcome open_single_step(Node& layer, Patch& patch);
Outcome absorb_reversal(Node& layer, Patch& patch);
Outcome join_directions(Node& layer, Patch& patch);
Outcome guard_layer(Node& layer, Patch& patch);

}  // namespace regraft::passes
