#pragma once

#include <optional>

#include "regraft/passes/recurrent/view.h"

namespace regraft::passes {

// A row takes part in step t of its sequence if t < length + offset.
struct Mask {
  View lengths;
  int64_t offset = 0;

  bool operator==(const Mask&) const = default;
};

// A Where, with the operand that it takes on the steps that a row takes part in, and the one that it takes on others.
struct MaskedChoice {
  Mask mask;
  Value* active = nullptr;
  Value* idle = nullptr;
};

// Reads the Where that gives `result`. `input` is the cell's, and tells which step a trip works on.
std::optional<MaskedChoice> read_mask(const View& result, const View& input, const Node& loop);

// As sequence_lens, before it is broadcast: i32[rows], between 0 and `steps`, which is an i64 scalar.
Value* sequence_lengths(Patch& patch, const Mask& mask, Value* steps, const Node& loop);

}  // namespace regraft::passes
