#pragma once

#include "regraft/core/model.h"

// Where the output is IR, a user may forbid layers as well as ops.
namespace regraft::openvino {

// The names that the graph has for them. A name of both an op and a layer stands for both. Throws a UsageError for an
// unknown one, with the nearest that are known.
Strings forbidden_ops_and_layers(const Strings& names);

}  // namespace regraft::openvino
