#pragma once

#include <vector>

#include "regraft/core/evaluate.h"

namespace regraft {

bool has_function_body(const Node& node);

// Appends the ops that ONNX defines the caller by, on the given operands, which need their types. Returns the results.
// The new nodes have no facts. Throws an Error if there is no such definition.
Values add_function_body(const Node& caller, const Values& given, Graph& graph);

// The kernel of an op that ONNX defines in terms of others. Throws Unsupported for any other op.
std::vector<Data> evaluate_function_body(const Call& call);

}  // namespace regraft
