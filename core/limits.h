#pragma once

#include <cstddef>

// The limits that several files share. docs/limits.md states them all.
namespace regraft {

// A Gather can double a rank, so a few dozen nodes could fill the memory with sizes.
inline constexpr size_t kMaxTensorRank = 256;

// Of brackets, blocks and elements in any text, since they are read by recursion.
inline constexpr int kMaxTextNesting = 200;

}  // namespace regraft
