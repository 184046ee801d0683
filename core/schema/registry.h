#pragma once

#include <limits>
#include <string_view>

#include <onnx/defs/schema.h>

#include "regraft/core/name.h"

// libonnx's schemas. This header is heavy and is not part of the API.
namespace regraft {

// For an op's name in the graph, or null.
const onnx::OpSchema* find_onnx_schema(Name op);

// The version in force at that opset, or null.
const onnx::OpSchema* find_onnx_schema(std::string_view domain, std::string_view type,
                                       int64_t opset = std::numeric_limits<int64_t>::max());

}  // namespace regraft
