#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "regraft/core/tensor.h"

// NumPy's array file.
namespace regraft {

// Of numbers, bools or fixed-width strings, in either byte order and either axis order. If the bytes are those of
// `file`, the usual kind is mapped, not read. Throws an Error that names the cause.
Tensor parse_npy(std::string_view bytes, const std::shared_ptr<const MappedFile>& file = nullptr);

// A type that NumPy lacks is widened to f32, i8 or u8, which hold all its values.
std::string to_npy(const Tensor& tensor);

}  // namespace regraft
