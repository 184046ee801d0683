#pragma once

#include <string>
#include <unordered_map>

#include <pugixml.hpp>

#include "regraft/core/graph.h"
#include "regraft/core/tables.h"
#include "regraft/io/openvino/spool.h"
#include "regraft/io/openvino/weights.h"

namespace regraft::openvino {

template <class T>
void set(pugi::xml_node element, const char* attribute, const T& value) {
  element.append_attribute(attribute).set_value(value);
}

// Appends the XML that is kept under `key`, if any.
void restore_xml(const Metadata& metadata, std::string_view key, pugi::xml_node into);

// What the writers of all of a model's graphs share.
struct Sinks {
  WeightSink weights;
  Spool text;
};

// Writes a layer graph (see mapping.h) as a <net> or a body. The caller adds the Parameters, then the nodes, and then
// the Results. Layers and ports are numbered from 0 as they come.
class GraphWriter {
 public:
  GraphWriter(Sinks& sinks, const Graph& graph, pugi::xml_node xml);

  // These return the layer's id. `notes` has the Parameter's names and rt_info.
  int add_parameter(const Value& value, const Type& type, const Value& notes);
  int add_result(const Value& value, const GraphOutput* output = nullptr);
  void add_nodes();

  // A layer with its ports, and the edges that lead to it.
  pugi::xml_node add_layer(const Node& node, std::string_view type, std::string_view version, const Values& inputs,
                           const Values& outputs);
  Sinks& sinks() const { return sinks_; }

 private:
  struct Place {
    int layer;
    size_t port;
  };

  pugi::xml_node open_layer(std::string_view name, std::string_view type, std::string_view version);
  pugi::xml_node add_input_port(pugi::xml_node list, size_t id, const Value& value);
  void add_output_port(pugi::xml_node list, size_t id, const Value& value, const Type& type, const Value& notes);
  void reserve_interface_names();
  void claim(const Strings& names, Strings& into);
  Strings names_of(const GraphOutput& output) const;
  void add_plain(const Node& node);

  Sinks& sinks_;
  const Graph& graph_;
  pugi::xml_node layers_;
  pugi::xml_node edges_;
  int layer_count_ = 0;
  int layers_spooled_ = 0;
  FlatMap<const Value*, Place> places_;
  FlatSet<std::string> layer_names_;
  FlatSet<std::string> tensor_names_;
  // The names that the model's inputs and outputs give to values, and those of each output.
  std::unordered_map<const Value*, Strings> interface_names_;
  std::unordered_map<const GraphOutput*, Strings> output_names_;
};

void write_loop(GraphWriter& outer, const Node& loop);
void write_if(GraphWriter& outer, const Node& node);

}  // namespace regraft::openvino
