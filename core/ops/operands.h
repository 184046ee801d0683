#pragma once

#include <optional>
#include <vector>

#include "regraft/core/graph.h"

// What the facts say of an operand. Each `known_` function gives nothing for a null value.
namespace regraft {

// Throws an Error if it is left out.
const Value& required_operand(const Node& node, size_t index);

// The number of elements, if it is fixed.
std::optional<int64_t> known_count(const Value* value);
// Every element of an integer or bool tensor, from its contents or its constant.
std::optional<Ints> known_ints(const Value* value);
// The same for a tensor of one element, whatever its rank.
std::optional<int64_t> known_int(const Value* value);
// The elements of a list of sizes, axes or the like, if its length is fixed. They may be symbolic or unknown.
std::optional<std::vector<Dim>> known_dims(const Value* value);
// The only element of an integer or bool tensor. It may be symbolic or unknown.
Dim known_dim(const Value* value);

}  // namespace regraft
