#include "regraft/io/openvino/mapping.h"

#include "regraft/core/clone.h"

namespace regraft::openvino {

Model from_layers(const Model& layers) { return clone(layers); }

Model to_layers(const Model& model) { return clone(model); }

Objection no_layer_for(const Node& /*node*/) { return std::nullopt; }

}  // namespace regraft::openvino
