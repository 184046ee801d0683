#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "regraft/core/data.h"

namespace regraft::probing {

// A float may be off by `absolute`, plus `relative` times the sum of its own size and the tensor's typical size.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  // Enough if the errors' norm is within `relative` of the elements' norm.
  bool is_by_norm = false;
  // A row or a column of small elements has a typical size of its own, as scores do beside boxes.
  bool is_by_slice = false;
  // Elements are compared by value, whatever the two element types.
  bool allows_other_types = false;
  // After zero trips, a stack's other dimensions are unspecified.
  bool allows_other_empty_shapes = false;
  // A NaN or an infinity was put among the inputs. How far it spreads depends on the order of sums and on weights of
  // zero, so it need only come out of both models or of neither.
  std::optional<double> oddity;
};

struct Gap {
  // The greatest among finite elements, as it is and in the terms of Tolerance::relative.
  double absolute = 0;
  double relative = 0;
  // Some of the elements that were wanted are finite.
  bool has_substance = false;
  // Empty if all is within the tolerance.
  std::string fault;
};

// Integers, strings and shapes must be equal, and NaN and infinity must stay where they are. `neighbours` are what the
// original gives when it is nudged by a rounding error: an element may be off by a few times what those move it.
Gap compare(const Data& wanted, const Data& got, const Tolerance& tolerance, std::span<const Data> neighbours = {});

// Of the elements that are neither zero nor huge.
double mean_size(const Data& data);

bool is_all_finite(const Data& data);

// An output that is drawn at random, from several runs of each model.
struct Draws {
  std::vector<Data> wanted;
  std::vector<Data> got;
};

// Each is empty unless the models clearly differ: in the output itself, or in how far it lies from another one.
std::string compare_draws(const Draws& draws, const Tolerance& tolerance);
std::string compare_distances(const Draws& draws, const Draws& other, std::string_view other_name,
                              const Tolerance& tolerance);

}  // namespace regraft::probing
