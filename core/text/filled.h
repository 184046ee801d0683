#pragma once

#include "regraft/core/tensor.h"

namespace regraft {

// A scalar repeated to fill the shape; deferred, if that is large. Throws an Error beyond the limit.
Tensor filled(const Tensor& element, Ints shape);

}  // namespace regraft
