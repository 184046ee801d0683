#pragma once

#include <optional>

#include "regraft/core/patch.h"

// The way from the product of queries and keys to the Softmax.
namespace regraft::passes {

// The value is softcap * tanh(scale * product / softcap) + bias, or scale * product + bias if softcap is 0.
struct Scores {
  const Node* product = nullptr;
  double scale = 1;
  double softcap = 0;
  Value* bias = nullptr;
  // A Where put a number in the place of some scores, which the bias does only for those that are finite.
  bool replaces_scores = false;
  // That number is finite, so a row of it is no NaN.
  bool has_finite_fill = false;
};

// Nothing if it is not of that form. The bias is added to the patch. Throws an Error that says why a near miss is one.
std::optional<Scores> read_scores(Value* value, Patch& patch);

}  // namespace regraft::passes
