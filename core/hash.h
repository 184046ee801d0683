#pragma once

#include <cstddef>

namespace regraft {

constexpr size_t hash_combine(size_t seed, size_t value) {
  return (seed ^ value ^ (seed >> 29)) * 0x9e3779b97f4a7c15 + 1;
}

}  // namespace regraft
