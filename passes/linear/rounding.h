#pragma once

#include "regraft/core/graph.h"

// When arithmetic on floats may be regrouped, which changes how it rounds.
namespace regraft::passes::linear {

// Beyond this ratio, the sum of two constants keeps too little of the smaller, as in (p + 1) + 1e-8.
inline constexpr double kWidestSumRatio = 1024;
inline constexpr const char* kRoundingMayShow = "a later op may turn a rounding error into a step";

// Whether a change in the last bit can reach an op that makes a step of it, as Floor(size * scale) does. After a sum
// of many terms, that bit already differs between runtimes.
bool rounding_may_show(const Value& start);
// A product with such a number does not round.
bool is_power_of_two(double number);

}  // namespace regraft::passes::linear
