#include <algorithm>
#include <filesystem>

#include "regraft/core/infer.h"
#include "regraft/core/verify.h"
#include "regraft/io/annotations.h"
#include "regraft/io/openvino/graph_reader.h"
#include "regraft/io/openvino/loops.h"
#include "regraft/io/openvino/mapping.h"
#include "regraft/io/openvino/openvino.h"
#include "regraft/io/openvino/vocabulary.h"

namespace regraft::openvino {
namespace {

// A tensor of IR has any number of names, and an input or output of a Model has one. The rest are kept as metadata.
class InterfaceReader {
 public:
  InterfaceReader(ReadContext& context, pugi::xml_node net, Graph& graph)
      : version_(context.version), graph_(graph), reader_(context, net, graph) {}

  void read() {
    for (const Layer& layer : reader_.outline().layers()) {
      if (layer.type == "Parameter") read_input(layer);
    }
    reader_.read_layers();
    for (const Layer& layer : reader_.outline().layers()) {
      if (layer.type == "Result") read_output(layer);
    }
  }

 private:
  // In version 10 OpenVINO also takes the layer's name.
  Strings names_of(const Layer& layer, size_t output) const {
    Strings names = split_names(layer.outputs[output].attribute("names").value());
    const std::string own = layer.outputs.size() > 1 ? str("{}.{}", layer.name, output) : std::string(layer.name);
    if (version_ == 10 && !own.empty() && !std::ranges::contains(names, own)) names.push_back(own);
    return names;
  }

  // The free name that the layer is called after, or else the first free one, or else one made from the layer's.
  std::string choose(Strings names, const Layer& layer) const {
    std::erase_if(names, [&](const std::string& name) { return owners_.contains(name); });
    if (std::ranges::contains(names, layer.name)) return std::string(layer.name);
    const std::string_view stem = layer.name.substr(0, layer.name.rfind("/sink_port"));
    if (std::ranges::contains(names, stem)) return std::string(stem);
    if (!names.empty()) return names[0];
    const std::string base(layer.name.empty() ? layer.type : layer.name);
    std::string name = base;
    for (size_t k = owners_.size(); owners_.contains(name); ++k) name = str("{}_{}", base, k);
    return name;
  }

  void read_input(const Layer& layer) {
    const Strings names = names_of(layer, 0);
    const std::string name = choose(names, layer);
    Value* value = graph_.add_input(name, parameter_type(layer, name));
    owners_.emplace(name, value);
    reader_.annotate_parameter(layer, *value);
    reader_.bind(layer, value);
  }

  void read_output(const Layer& layer) {
    Value* value = reader_.result(layer);
    Strings names = split_names(layer.xml.attribute("output_names").value());
    if (names.empty()) names = names_of(*layer.sources[0].layer, layer.sources[0].output);
    const auto owner = names.size() == 1 ? owners_.find(names[0]) : owners_.end();
    const std::string name = owner != owners_.end() && owner->second == value ? names[0] : choose(names, layer);
    owners_.emplace(name, value);
    Metadata metadata;
    metadata.emplace_back(key::kLayerName, layer.name);
    if (names.size() > 1) metadata.emplace_back(key::kNames, join_names(names));
    reader_.keep_runtime_info(layer.xml, key::kLayerInfo, metadata);
    reader_.keep_runtime_info(layer.inputs[0], key::kRuntimeInfo, metadata);
    graph_.add_output(name, value, {}, std::move(metadata));
  }

  int64_t version_;
  Graph& graph_;
  GraphReader reader_;
  std::unordered_map<std::string, const Value*> owners_;
};

Model read_layer_graph(std::string_view text, const std::string& path) {
  pugi::xml_document document;
  if (const auto parsed = document.load_buffer(text.data(), text.size()); !parsed) {
    fail("{}:{}: this is not well-formed XML: {}", path, std::ranges::count(text.substr(0, parsed.offset), '\n') + 1,
         parsed.description());
  }
  const pugi::xml_node net = document.document_element();
  require(equal_ignoring_case(net.name(), "net"), "this is not OpenVINO IR: it begins with <{}>, not <net>",
          net.name());
  ReadContext context{integer_of(net, "version"), WeightSource(path)};
  require(context.version == 10 || context.version == 11, "it is IR version {}, and regraft reads 10 and 11",
          context.version);

  Model model;
  model.graph->name = net.attribute("name").value();
  InterfaceReader(context, net, *model.graph).read();
  for (const pugi::xml_node child : net.children()) {
    const std::string_view name = child.name();
    if (name == "layers" || name == "edges" || !child.first_child()) continue;
    // OpenVINO applies it, and only to version 10.
    require(name != "pre-process", "regraft does not read <pre-process>");
    model.metadata.emplace_back(key::kRuntimeInfo, text_of(child));
  }
  return model;
}

// A layer's ops may hold the sizes that it was read with, so it is read with none.
Model from_layers_of_any_size(Model layers) {
  std::vector<Type> declared;
  for (Value* input : layers.graph->parameters()) {
    declared.push_back(input->declared);
    if (input->declared.shape) std::ranges::fill(*input->declared.shape, Dim::unknown());
  }
  forget_declared_sizes(*layers.graph);
  Model model = from_layers(std::move(layers));
  for (size_t k = 0; k < declared.size(); ++k) model.graph->inputs()[k].value->declared = declared[k];
  return model;
}

}  // namespace

std::string weights_path(const std::string& path) { return std::filesystem::path(path).replace_extension(".bin"); }

Model read(std::string_view text, const std::string& path, const ReadOptions& options) {
  Model layers = read_layer_graph(text, path);
  Model model =
      options.expects_other_sizes ? from_layers_of_any_size(std::move(layers)) : from_layers(std::move(layers));
  verify(*model.graph);
  settle_loops(*model.graph);
  if (options.expects_other_sizes) infer(*model.graph);
  return model;
}

}  // namespace regraft::openvino
