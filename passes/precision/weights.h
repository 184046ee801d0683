#pragma once

#include "regraft/core/tensor.h"

namespace regraft::passes::precision {

// Of the elements that are finite and not zero. Both are zero if there are none.
struct Magnitudes {
  float least = 0;
  float most = 0;
};

// Reads an f32 tensor once, a part at a time.
Magnitudes magnitudes_of(const Tensor& tensor);

// An f32 tensor, rounded to f16 when it is read.
Tensor halved(const Tensor& tensor);

}  // namespace regraft::passes::precision
