#pragma once

#include "regraft/core/graph.h"

namespace regraft::openvino {

// Removes the history and the user's data from the rt_info of a layer or a port. OpenVINO acts on the rest.
void strip_layer_notes(Metadata& metadata);
// Removes all of a model's rt_info and meta_data but its runtime options.
void strip_model_notes(Metadata& metadata);

}  // namespace regraft::openvino
