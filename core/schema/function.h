#pragma once

#include <functional>
#include <vector>

#include "regraft/core/evaluate.h"

namespace regraft {

bool has_function_body(const Node& node);

// Goes through the ops that ONNX defines the caller by. `make` gives stand-ins for an op's outputs from those for its
// operands. Returns the stand-ins for the results. Throws an Error if there is no such definition.
Values follow_function_body(const Node& caller, const std::function<Values(const Node&, const Values&)>& make);

// The kernel of an op that ONNX defines in terms of others. Throws Unsupported for any other op.
std::vector<Data> evaluate_function_body(const Call& call);

}  // namespace regraft
