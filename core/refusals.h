#pragma once

#include <functional>
#include <string>

#include "regraft/core/target.h"

namespace regraft {

// A line for each op that `objection` refuses at any depth, with its count and one of its nodes. Each line starts with
// a line break. Empty if there is none.
std::string list_refusals(const Graph& graph, const std::function<Objection(const Node&)>& objection);

}  // namespace regraft
