#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "regraft/core/tensor.h"

namespace regraft {

struct Sequence {
  ElementType element = ElementType::Unknown;
  std::vector<Tensor> items;
};

// A value at run time. An optional is its content, or Nothing; so is an operand that is left out.
using Nothing = std::monostate;
using Data = std::variant<Nothing, Tensor, Sequence>;

}  // namespace regraft
