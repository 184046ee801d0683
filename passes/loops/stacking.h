#pragma once

#include <functional>

#include "regraft/patterns/rewrite.h"

// What the rewrites that turn a collecting carry into a stack have in common.
namespace regraft::passes {

// Whether a value of the body has one shape on every trip.
bool has_steady_shape(const Value& value, const Node& loop);
// What a value of the body held on the last trip, of which there must be one.
Value* last_value(Patch& patch, Node& loop, Value* value);

// Every trip's `step` along a new axis. The port stacks on axis 0, which any runtime survives.
Value* stack_steps(Patch& patch, Node& loop, Value* step, int64_t axis, bool reverse);
// The same along an existing axis.
Value* concat_steps(Patch& patch, Node& loop, Value* step, int64_t axis, bool reverse);

// A stack of no trips has no reliable shape, so where that matters an If gives `otherwise` instead. `combine` makes
// the result from the stack, in the graph that it is given.
Value* unless_no_trips(Patch& patch, Node& loop, Value* stack, const Value& step, Value* otherwise,
                       const std::function<Value*(Graph&)>& combine);

// The same for `start` and then `steps`, or the other way round, joined along an axis.
Value* extend(Patch& patch, Node& loop, Value* start, Value* steps, const Value& step, int64_t axis, bool prepends);

// The node that makes the carry's next value, if nothing else reads that value. Otherwise null.
Node* sole_update_of(const Port& carry);

// Removes the first carry for which `replace_output` says true. An Error that it throws is the reason to pass one over.
Outcome rewrite_a_carry(Node& loop, Patch& patch, const std::function<bool(Port&)>& replace_output);

}  // namespace regraft::passes
