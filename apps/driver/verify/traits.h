#pragma once

#include <vector>

#include "regraft/core/graph.h"

namespace regraft::probing {

// What an output is computed with.
struct OutputTraits {
  // The honest error of the coarsest float type that arithmetic is done in, and of the coarsest that values pass
  // through.
  double arithmetic_error = 0;
  double storage_error = 0;
  bool has_loop = false;
  bool is_random = false;
  // A random op has a seed of its own, and so may draw the same on every run.
  bool is_seeded = false;
};

// One for each output.
std::vector<OutputTraits> output_traits(const Graph& graph);

// The relative error that rounding explains, between an output of an original and that of a result.
double honest_error(const OutputTraits& original, const OutputTraits& result);

}  // namespace regraft::probing
