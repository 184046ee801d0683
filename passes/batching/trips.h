#pragma once

#include "regraft/core/patch.h"

// Making sure of how often a loop runs.
namespace regraft::passes {

// Whether no run that matters has zero trips: by the facts, by an If around the loop, or as the runtime fails on them.
bool is_sure_to_run(const Node& loop, const Target& target);

// Whether the count, if there is one, lets the loop reach the end of its slices.
bool covers_its_slices(const Node& loop);
// Cuts the slices down to the steps that the count allows.
void trim_slices(Node& loop, Patch& patch);
// The most trips that the count and the slices allow, as an i64 scalar. There must be one or the other.
Value* trip_limit(Node& loop, Patch& patch);

// The sizes of a port's result, whose rank must be known, as i64 vectors in `graph`. Where no input of the loop has a
// size, 0 stands in.
Values step_sizes(const Port& port, Graph& graph, Patch& patch);
Value* zeros(const Values& sizes, ElementType type, Graph& graph, Patch& patch);

// Why `guard` does not apply, if it does not.
Objection cannot_guard(const Node& loop);
// Moves the loop into an If that skips it when it would make no trip.
void guard(Node& loop, Patch& patch);

}  // namespace regraft::passes
