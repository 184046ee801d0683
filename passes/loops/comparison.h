#pragma once

#include <optional>

#include "regraft/core/patch.h"

// Conditions, read as comparisons of integers.
namespace regraft::passes {

// One side of a comparison: an integer value, or a number where the side is a float constant.
struct Side {
  Value* value = nullptr;
  int64_t number = 0;

  Dim element() const;
  Interval range() const;
};

// It holds if lesser < greater + slack.
struct Comparison {
  Side lesser;
  Side greater;
  int64_t slack = 0;
  // The float type to which both sides are rounded first, if that could change the answer.
  std::optional<ElementType> rounding;

  // Positive just where the comparison holds.
  Dim gap() const { return greater.element() - lesser.element() + slack; }
};

// The conditions that must all hold for this one to, each listed once. Those known to hold are left out.
Values conjuncts_of(Value* condition);
std::optional<Comparison> comparison_of(const Value& condition);

// Every integer of at most this magnitude is a value of the float type.
int64_t exact_integers_in(ElementType type);
// The least t >= 0 for which f32(t) < f32(limit) is false. Up to 2^24 that is `limit`, an i64 scalar below 2^62.
Value* first_not_below_in_f32(Patch& patch, Value* limit);

}  // namespace regraft::passes
