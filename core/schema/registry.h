#pragma once

#include <onnx/defs/schema.h>

#include "regraft/core/name.h"

namespace regraft {

// libonnx's schema for an op's name in the graph, or null. This header is heavy and is not part of the API.
const onnx::OpSchema* find_onnx_schema(Name op);

}  // namespace regraft
