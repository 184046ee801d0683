#pragma once

#include <algorithm>
#include <string_view>

#include "regraft/core/one_of.h"
#include "regraft/patterns/rewrite.h"

// What many rewrites ask of a node, and how most of them end.
namespace regraft::passes {

// For rewrites that save nodes but hide a pattern from other passes, and so wait until those have settled.
inline constexpr std::string_view kCompactGroup = "compact";

inline bool is_read_only_by(const Value& value, const Node& reader) {
  return std::ranges::all_of(value.uses(), [&](const Use& use) { return use.user() == &reader; });
}

// The node that holds the value's one use, or null.
inline Node* only_reader(const Value& value) { return value.has_one_use() ? value.uses().first()->user() : nullptr; }

// Replaces the node's first output.
inline Outcome replace_with(Node& node, Value* replacement, Patch& patch) {
  patch.replace(node.output(), replacement);
  return applied();
}

}  // namespace regraft::passes
