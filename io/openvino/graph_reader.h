#pragma once

#include <string>
#include <unordered_map>

#include "regraft/core/graph.h"
#include "regraft/io/openvino/outline.h"
#include "regraft/io/openvino/weights.h"

namespace regraft::openvino {

struct ReadContext {
  int64_t version;
  WeightSource weights;
};

// Reads a <net> or a body into a layer graph (see mapping.h). The caller binds the Parameters and takes the Results.
class GraphReader {
 public:
  GraphReader(ReadContext& context, pugi::xml_node xml, Graph& graph);

  const Outline& outline() const { return outline_; }
  // The layer of this type that an attribute of a port map's entry or of a back edge names.
  const Layer& layer_named(pugi::xml_node entry, const char* attribute, std::string_view type) const;

  // Gives `value` the names and rt_info of a Parameter.
  void annotate_parameter(const Layer& parameter, Value& value) const;
  void bind(const Layer& parameter, Value* value);
  void read_layers();
  Value* result(const Layer& layer) const { return operands_of(layer)[0]; }
  // Empty in version 10, where OpenVINO ignores it.
  void keep_runtime_info(pugi::xml_node owner, std::string_view key, Metadata& metadata) const;

 private:
  Values operands_of(const Layer& layer) const;
  Values read_layer(const Layer& layer);
  Node& read_constant(const Layer& layer);
  Node& read_plain(const Layer& layer, const Values& operands);
  void annotate_output(pugi::xml_node port, Value& value) const;

  ReadContext& context_;
  Outline outline_;
  Graph& graph_;
  std::unordered_map<const Layer*, Values> outputs_;
};

// A new node, and the value for each of the layer's output ports.
struct ControlFlow {
  Node& node;
  Values outputs;
};

// For a TensorIterator too.
ControlFlow read_loop(ReadContext& context, const Layer& layer, const Values& operands, Graph& graph);
ControlFlow read_if(ReadContext& context, const Layer& layer, const Values& operands, Graph& graph);

// Sizes with a range are named after `owner`.
Type parameter_type(const Layer& parameter, std::string_view owner = {});
// On one line.
std::string text_of(pugi::xml_node element);

}  // namespace regraft::openvino
