#pragma once

#include <optional>

#include "regraft/core/patch.h"

// Follows the numbers of a loop's step through the ops that only move them, in the body and before the loop.
namespace regraft::passes {

inline constexpr int64_t kNoAxis = -1;

// Some features of a value, for each row of the batch. Every axis but those of batch and time holds features.
struct View {
  Value* value = nullptr;
  // Row-major positions among the features.
  Ints at;
  // Without one, all rows see the same.
  int64_t batch = kNoAxis;
  // Only a value outside the loop has one.
  int64_t time = kNoAxis;
  // The loop meets the last step first.
  bool reverse = false;
  // Set where time and batch share axis 0: a value whose first two axes they are, and which of those is time.
  const Value* unmerged = nullptr;
  int64_t unmerged_time = 0;

  bool operator==(const View&) const = default;
};

// The value's shape, with 1 for batch and time. Nothing unless the rest is fixed, and not vast.
std::optional<Ints> feature_shape(const View& view);
// The size of the batch.
inline Dim rows_of(const View& view) { return view.batch == kNoAxis ? Dim(1) : (*view.value->shape())[view.batch]; }
// Whether it holds every feature, in order.
bool is_whole(const View& view);

// The same numbers in an operand of the op that moved them there, or in the input of the slice port that did.
std::optional<View> step_back(const View& view, const Node& loop);
// As far back as that goes.
View origin(View view, const Node& loop);
// The same, but it stops at the first value outside the loop that has separate axes for time and batch.
View entry(View view, const Node& loop);
// What an operand of an element-wise op gives to a view of the result. Throws an Error if the shapes do not tell.
View broadcast_from(const View& result, Value* operand);
// A view of a Concat as views of its operands, in order. Any other view is its own only part.
std::vector<View> parts_of(const View& view, const Node& loop);

// Whether a value in the body, or the view, is the same on every trip and can be computed before the loop.
bool is_invariant(const Value* value, const Node& loop);
bool is_invariant(const View& view, const Node& loop);
// Such a value, or any value of the loop's own graph, as seen from there.
Value* outside(Patch& patch, Value* value, const Node& loop);

}  // namespace regraft::passes
