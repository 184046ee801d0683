#pragma once

#include <optional>
#include <string>

#include "regraft/core/graph.h"

// Types, shapes and contents. Inference never throws: a node that cannot run may sit in a branch that is never taken,
// so its outputs just stay unknown.
namespace regraft {

// Every value at every depth, from the inputs on.
void infer(Graph& graph);

struct Inferred {
  // Some output's facts differ from before.
  bool changed = false;
  // Why the node fails on every run, if it does.
  std::optional<std::string> fault;
};

// One node's outputs from its inputs, through its bodies.
Inferred infer(Node& node);

// A new port's parameters and output, from its input and results as they stand. A carry gets only its element type,
// since its shape is a fixed point over the whole body.
void infer(Port& port);

}  // namespace regraft
