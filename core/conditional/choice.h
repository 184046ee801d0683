#pragma once

#include "regraft/core/data.h"
#include "regraft/core/graph.h"

// A choice is a node that needs only its index, operand 0, and the one alternative that the index names.
namespace regraft {

// Whether each alternative of a Where provably has the shape of its result.
bool has_whole_alternatives(const Node& where);
// A Select; or a Where on a one-element condition, if the shape of its result does not depend on the other alternative.
bool is_choice(const Node& node);
bool has_choice(const Graph& graph);

inline int64_t alternative_count(const Node& choice) { return static_cast<int64_t>(choice.operand_count()) - 1; }
// The operand that an index of this value names. False counts as 0, and true as 1.
inline size_t operand_at(const Node& choice, int64_t index) { return choice.is("Where") ? 2 - index : 1 + index; }
// The same at run time. Throws an Error unless the index is one integer or bool within range.
size_t taken_operand(const Node& choice, const Data& index);

// Bounds on the elements of an integer or bool value, as they are after a Cast to i64.
Interval index_range(const Value& index);

}  // namespace regraft
