#pragma once

#include <span>

#include "regraft/core/dim.h"

// Reasoning by cases: a size is either zero or positive, and many expressions are simple in each.
namespace regraft {

// The expression on runs where no entry of `sizes` is negative. A symbol whose being zero would make one negative has
// a lower bound of 1 in it, so use the result for proofs only.
Dim given_sizes_exist(const Dim& dim, std::span<const Dim> sizes);

// What the expression comes to for a positive symbol, if that is right for zero too, or `size` is negative then.
Dim simplified_by_cases(Dim dim, const Dim& size);

}  // namespace regraft
