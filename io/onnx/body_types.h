#pragma once

#include "regraft/core/graph.h"

// The types that are written for a body's inputs and outputs. Runtimes act on them, so they must never be wrong; and
// they must not say less than the file did, since ONNX Runtime shapes an empty stack and a Scan's state by them.
namespace regraft::onnx_io {

// What can be written of the facts: nothing unless every element type is known, and shapes for plain tensors only.
Type writable(const Type& type);

// Notes on a loop's port what the file declared for its result, if the facts say less.
void keep_result_type(const Port& port, const Type& declared);

Type parameter_type(const Port& port);
Type result_type(const Port& port, size_t body);

}  // namespace regraft::onnx_io
