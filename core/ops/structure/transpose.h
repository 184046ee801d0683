#pragma once

#include <optional>

#include "regraft/core/graph.h"

namespace regraft {

// Its `perm`, or the reversal that an absent one stands for. Nothing if that needs an unknown rank, or is not valid.
std::optional<Ints> permutation_of(const Node& transpose);

}  // namespace regraft
