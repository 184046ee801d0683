#pragma once

#include <string>
#include <vector>

#include "regraft/core/model.h"
#include "regraft/core/target.h"

// Between OpenVINO's layers and regraft's ops.
//
// A *layer graph* is a Model whose nodes are Constants, Loops, Ifs and opaque nodes "openvino::<Type>". The attributes
// of such a node are those of the layer's <data>, as strings, and "version". Its outputs have declared types.
namespace regraft::openvino {

// Layers become ONNX's ops, with their facts inferred. A layer with no exact twin stays as it is.
Model from_layers(const Model& layers);
// The reverse. Throws one Error that lists every op that no layer expresses.
Model to_layers(const Model& model);
// Why `to_layers` would refuse the node, if it would. Bodies and ports are not looked at.
Objection no_layer_for(const Node& node);

}  // namespace regraft::openvino
