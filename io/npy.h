#pragma once

#include <string>

#include "regraft/core/tensor.h"

namespace regraft {

// NumPy's array file, of numbers, bools or fixed-width strings, in either byte order and either axis order. The usual
// kind is mapped, not read. Throws an Error that names the file and the cause.
Tensor read_npy(const std::string& path);

}  // namespace regraft
