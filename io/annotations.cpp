#include "regraft/io/annotations.h"

#include <algorithm>
#include <unordered_set>

#include "regraft/core/interface.h"
#include "regraft/io/onnx/strip.h"
#include "regraft/io/onnx/vocabulary.h"
#include "regraft/io/openvino/strip.h"
#include "regraft/io/openvino/vocabulary.h"

namespace regraft {
namespace {

void erase_keys(Metadata& metadata, std::initializer_list<std::string_view> keys) {
  std::erase_if(metadata, [&](const auto& entry) { return std::ranges::contains(keys, entry.first); });
}

void forget_sizes(Value& value) {
  if (value.declared.shape) std::ranges::fill(*value.declared.shape, Dim::unknown());
  erase_keys(value.metadata, {onnx_io::key::kType, onnx_io::key::kResultType});
}

void strip(Metadata& metadata) {
  onnx_io::strip_notes(metadata);
  openvino::strip_layer_notes(metadata);
}

void strip(Graph& graph) {
  strip(graph.metadata);
  for (Value* parameter : graph.parameters()) strip(parameter->metadata);
  for (Node& node : graph.nodes()) {
    strip(node.metadata);
    for (Value* output : node.outputs()) strip(output->metadata);
    for (const auto& body : node.bodies()) strip(*body);
  }
}

}  // namespace

Strings other_names(const Metadata& metadata) {
  const std::string* list = find_metadata(metadata, openvino::key::kNames);
  Strings names = list ? openvino::split_names(*list) : Strings();
  if (const std::string* layer = find_metadata(metadata, openvino::key::kLayerName)) names.push_back(*layer);
  return names;
}

void forget_other_names(Metadata& metadata) {
  erase_keys(metadata, {openvino::key::kNames, openvino::key::kLayerName});
}

// Constants keep their shapes, and so does what is made of them alone.
void forget_declared_sizes(Graph& graph) {
  std::unordered_set<const Node*> dependent;
  const auto depends = [&](const Use* use) {
    const Value* value = use->value();
    return value && (!value->producer() || dependent.contains(value->producer()));
  };
  for (const Node& node : graph.nodes()) {
    if (std::ranges::none_of(node.inputs(), depends)) continue;
    dependent.insert(&node);
    for (Value* output : node.outputs()) forget_sizes(*output);
    for (const auto& body : node.bodies()) {
      for (Value* parameter : body->parameters()) forget_sizes(*parameter);
      forget_declared_sizes(*body);
    }
  }
}

Model without_metadata(const Model& model) {
  Interface interface = interface_of(*model.graph);
  for (Interface::Output& output : interface.outputs) strip(output.metadata);
  Model bare = with_interface(model, interface);
  strip(*bare.graph);
  onnx_io::strip_model_notes(bare.metadata);
  openvino::strip_model_notes(bare.metadata);
  return bare;
}

}  // namespace regraft
