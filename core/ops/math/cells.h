#pragma once

#include <span>
#include <vector>

#include "regraft/core/evaluate.h"
#include "regraft/core/ops/families.h"
#include "regraft/core/ops/recurrence.h"

namespace regraft::ops {

void add_cell_ops(Definitions& all);

// Declines where runtimes would disagree, if only portable results are wanted.
std::vector<Activation> portable_activations(const Call& call);

// One direction's weights, and the step that they make. For float and double.
template <class T>
class Cell {
 public:
  struct Parameters {
    std::span<const T> weights;
    std::span<const T> recurrence;
    std::span<const T> bias;
    std::span<const T> peepholes;
    std::span<const Activation> activations;
  };

  // The width must be positive.
  Cell(const Call& call, int64_t width, Parameters parameters);

  // Of one row's gates together.
  int64_t gate_width() const { return gate_count(kind_) * width_; }
  // What each row of `x` adds to the gates, with the biases that do not depend on a reset.
  std::vector<T> project(std::span<const T> x, int64_t rows) const;
  // Updates the states of a batch from its projected rows, which it overwrites.
  void step(std::span<T> gates, std::span<T> hidden, std::span<T> memory) const;

 private:
  void add_recalled(std::span<const T> hidden, int64_t first_gate, int64_t count, T* into, int64_t stride) const;
  void activate(size_t which, std::span<T> values, bool clips = true) const;
  void finish_lstm_row(T* gates, T* hidden, T* memory) const;
  void step_gru(std::span<T> gates, std::span<T> hidden) const;

  const Call& call_;
  int64_t width_;
  Parameters parameters_;
  CellKind kind_;
  T limit_;
  bool has_peepholes_;
  bool is_coupled_;
  bool resets_last_;
};

}  // namespace regraft::ops
