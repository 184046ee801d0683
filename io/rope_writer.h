#pragma once

#include "regraft/io/rope.h"

namespace regraft {

// Writes the rope at the descriptor's position, and moves that on. Mapped tensors go from file to file, and deferred
// ones are computed as they are written. A long rope is shared among threads, unless it goes to a pipe or a device.
// A failed write is a std::system_error.
void write_rope(const Rope& rope, int descriptor, bool is_stream);

}  // namespace regraft
