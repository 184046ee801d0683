#pragma once

#include <cstddef>

#include "regraft/core/tensor.h"

namespace regraft {

enum class Coverage { Sample, Ends, Whole };

// A hash of that much of the tensor's bytes. It is kept with them, so they are read once.
size_t digest_of(const Tensor& tensor, Coverage coverage);

}  // namespace regraft
