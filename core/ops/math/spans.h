#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <span>

#include "regraft/core/ops/vector/routines.h"

// Loops over a run of floats or doubles, in forms that become vector instructions.
namespace regraft::ops {

// Folds every eighth element into a lane of its own, and then the lanes into one.
template <class Total, class T, class Take, class Join>
Total fold_in_lanes(std::span<T> values, Total initial, Take take, Join join) {
  constexpr size_t kLanes = 8;
  Total total = initial;
  size_t at = 0;
  if (values.size() >= 2 * kLanes) {
    std::array<Total, kLanes> lanes;
    lanes.fill(initial);
    for (; at + kLanes <= values.size(); at += kLanes) {
#pragma GCC unroll 8
      for (size_t k = 0; k < kLanes; ++k) lanes[k] = join(lanes[k], take(values[at + k]));
    }
    total = std::ranges::fold_left(lanes, initial, join);
  }
  for (; at < values.size(); ++at) total = join(total, take(values[at]));
  return total;
}

// Of `term` of each element, in doubles.
template <class T, class Term = std::identity>
double sum_of(std::span<T> values, Term term = {}) {
  return fold_in_lanes(values, 0.0, [=](double value) { return term(value); }, std::plus<double>());
}

// It passes over NaN.
template <class T>
auto largest_of(std::span<T> values) {
  return fold_in_lanes(values, -std::numeric_limits<T>::infinity(), std::identity(),
                       [](T top, T value) { return value > top ? value : top; });
}

template <class T>
bool has_nan(std::span<T> values) {
  int found = 0;
  for (const T value : values) found |= std::isnan(value);
  return found != 0;
}

inline void apply_quickly(QuickCurve curve, std::span<float> values, float alpha = 1) {
  fastest_routines().apply_curve(curve, alpha, values.data(), values.size());
}

// Floats are not for folding: their last bits depend on the processor.
inline void exponentiate(std::span<float> values) { apply_quickly(QuickCurve::Exp, values); }
inline void exponentiate(std::span<double> values) {
  for (double& value : values) value = std::exp(value);
}

template <class T>
void subtract_largest(std::span<T> row) {
  const T top = largest_of(row);
  for (T& value : row) value -= top;
}

template <class T>
void softmax(std::span<T> row) {
  subtract_largest(row);
  exponentiate(row);
  const auto total = static_cast<T>(sum_of(row));
  for (T& value : row) value /= total;
}

}  // namespace regraft::ops
