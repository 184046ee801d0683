#pragma once

#include <span>
#include <string_view>

#include "regraft/io/onnx/spelling.h"

// The table of how ops changed from one opset to the next.
namespace regraft::onnx_io {

// How an op was spelt before some opset. Both functions throw an Error if they cannot do their job.
struct Difference {
  int64_t before = 0;
  void (*read)(Spelling& node) = nullptr;
  void (*write)(Spelling& node) = nullptr;
};

// For a standard op, from the oldest on.
std::span<const Difference> differences_of(const std::string& type);

// Whether the node means something else than it would in the newest opset, and so goes by a versioned name.
bool has_old_meaning(const Spelling& node, const OpVersion& version);

inline constexpr int64_t kOldestOpset = 7;
// The newest opset whose differences from libonnx's newest are listed here.
inline constexpr int64_t kNewestCompared = 29;
// For an opset beyond libonnx's: whether the node means the same there.
bool keeps_its_meaning(const Spelling& node, int64_t opset);

}  // namespace regraft::onnx_io
