#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "regraft/core/graph.h"

namespace regraft {

inline bool is_one_of(Name op, std::initializer_list<std::string_view> ops) {
  return std::ranges::contains(ops, op.text());
}
inline bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return is_one_of(node.op(), ops);
}

}  // namespace regraft
