#pragma once

#include <cstdint>
#include <string>

#include "regraft/core/model.h"

namespace regraft::onnx_io {

// Has the model written in this standard opset. Call it before the target is made: legalization then lowers what the
// opset lacks. Throws a UsageError for an opset that cannot be written.
void set_opset(Model& model, int64_t opset);

// Whether two opsets are known to define a standard op alike.
bool is_same_op(const std::string& type, int64_t first, int64_t second);
// For standard ops that are only carried. Throws an Error that lists those that would not mean the same.
void carry_opaque_ops(Graph& graph, int64_t from, int64_t to);

}  // namespace regraft::onnx_io
