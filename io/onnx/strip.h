#pragma once

#include "regraft/core/graph.h"

namespace regraft::onnx_io {

// Removes the doc string and the properties of a graph, a node or a value.
void strip_notes(Metadata& metadata);
// The same for a model and its functions, and also its producer, domain and version.
void strip_model_notes(Metadata& metadata);

}  // namespace regraft::onnx_io
