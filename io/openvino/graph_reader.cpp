#include "regraft/io/openvino/graph_reader.h"

#include <sstream>

#include "regraft/core/limits.h"
#include "regraft/io/openvino/vocabulary.h"

namespace regraft::openvino {
namespace {

Attributes attributes_of(const Layer& layer) {
  Attributes attributes;
  for (const pugi::xml_attribute attribute : layer.xml.child("data").attributes()) {
    attributes.set(attribute.name(), std::string(attribute.value()));
  }
  // A layer of an extension may have a version of its own among its attributes.
  if (const Attribute* own = attributes.find("version")) attributes.set(kOwnVersion, Attribute(*own));
  attributes.set("version", std::string(layer.xml.attribute("version").as_string("opset1")));
  return attributes;
}

// From version 11, a port with no sizes may be a scalar or of any rank.
Type port_type(pugi::xml_node port, int64_t version) {
  Shape shape;
  for (const pugi::xml_node dim : port.children("dim")) {
    const int64_t size = parse_integer(dim.child_value(), "a <dim>");
    shape.push_back(size < 0 ? Dim::unknown() : Dim(size));
  }
  const ElementType element = element_type_spelt(port.attribute("precision").value());
  return shape.empty() && version > 10 ? Type::tensor(element) : Type::tensor(element, std::move(shape));
}

}  // namespace

Type parameter_type(const Layer& parameter, std::string_view owner) {
  return concerning(parameter, [&] {
    const pugi::xml_node data = parameter.xml.child("data");
    require(data.attribute("element_type") && data.attribute("shape"), "it needs an element_type and a shape");
    return Type::tensor(element_type_spelt(data.attribute("element_type").value()),
                        parse_shape(data.attribute("shape").value(), owner));
  });
}

std::string text_of(pugi::xml_node element) {
  // Each level is written with one more indent.
  struct : pugi::xml_tree_walker {
    bool for_each(pugi::xml_node& /*node*/) override { return depth() < kMaxTextNesting; }
  } is_shallow;
  require(element.traverse(is_shallow), "<{}> is nested too deeply", element.name());
  std::ostringstream text;
  element.print(text, "", pugi::format_raw);
  return std::move(text).str();
}

GraphReader::GraphReader(ReadContext& context, pugi::xml_node xml, Graph& graph)
    : context_(context), outline_(xml), graph_(graph) {
  constexpr int kDeepest = 64;
  require(graph.depth() <= kDeepest, "bodies are nested more than {} deep", kDeepest);
}

const Layer& GraphReader::layer_named(pugi::xml_node entry, const char* attribute, std::string_view type) const {
  const int64_t id = integer_of(entry, attribute);
  const Layer* layer = outline_.find(id);
  require(layer && layer->type == type, "<{}> names layer {}, which is not a {} of the body", entry.parent().name(), id,
          type);
  return *layer;
}

void GraphReader::keep_runtime_info(pugi::xml_node owner, std::string_view key, Metadata& metadata) const {
  const pugi::xml_node info = owner.child("rt_info");
  if (context_.version > 10 && info.first_child()) metadata.emplace_back(key, text_of(info));
}

void GraphReader::annotate_output(pugi::xml_node port, Value& value) const {
  const std::string_view list = port.attribute("names").value();
  if (const Strings names = split_names(list); !names.empty()) {
    if (value.name.empty()) value.name = names[0];
    value.metadata.emplace_back(key::kNames, list);
  }
  keep_runtime_info(port, key::kRuntimeInfo, value.metadata);
}

void GraphReader::annotate_parameter(const Layer& parameter, Value& value) const {
  annotate_output(parameter.outputs[0], value);
  value.metadata.emplace_back(key::kLayerName, parameter.name);
  keep_runtime_info(parameter.xml, key::kLayerInfo, value.metadata);
}

void GraphReader::bind(const Layer& parameter, Value* value) {
  require(outputs_.emplace(&parameter, Values{value}).second, "its port map feeds Parameter '{}' twice",
          parameter.name);
}

Values GraphReader::operands_of(const Layer& layer) const {
  Values operands;
  for (const auto [source, output] : layer.sources) operands.push_back(outputs_.at(source)[output]);
  return operands;
}

Node& GraphReader::read_constant(const Layer& layer) {
  const pugi::xml_node data = layer.xml.child("data");
  const ElementType element = element_type_spelt(data.attribute("element_type").value());
  require(element != ElementType::Unknown && data.attribute("shape"), "it needs an element_type and a shape");
  const Type type = Type::tensor(element, parse_shape(data.attribute("shape").value()));
  const auto shape = type.fixed_shape();
  require(shape, "its shape must be fixed");
  const Extent extent{integer_of(data, "offset"), integer_of(data, "size")};
  if (is_known(element)) return *graph_.add_constant(context_.weights.read(element, *shape, extent))->producer();

  Attributes attributes = attributes_of(layer);
  attributes.erase("offset");
  attributes.erase("size");
  attributes.set("value", context_.weights.read(ElementType::U8, {extent.size}, extent));
  require(element_count(*shape) <= extent.size * 8 / stored_width(element), "its size is too small for its shape");
  Node& node = graph_.add_node(str("{}Const", kLayerPrefix), {}, std::move(attributes));
  node.output()->declared = type;
  return node;
}

Node& GraphReader::read_plain(const Layer& layer, const Values& operands) {
  // Its constants would point into the old .bin.
  require(!layer.xml.child("body"), "it has a body, and is neither a TensorIterator, a Loop nor an If");
  Node& node =
      graph_.add_node(str("{}{}", kLayerPrefix, layer.type), operands, attributes_of(layer), layer.outputs.size());
  for (size_t k = 0; k < layer.outputs.size(); ++k)
    node.output(k)->declared = port_type(layer.outputs[k], context_.version);
  return node;
}

Values GraphReader::read_layer(const Layer& layer) {
  const Values operands = operands_of(layer);
  auto [node, outputs] = [&]() -> ControlFlow {
    if (layer.type == "TensorIterator" || layer.type == "Loop") return read_loop(context_, layer, operands, graph_);
    if (layer.type == "If") return read_if(context_, layer, operands, graph_);
    Node& made = layer.type == "Const" ? read_constant(layer) : read_plain(layer, operands);
    return {made, Values(std::from_range, made.outputs())};
  }();
  node.name = layer.name;
  keep_runtime_info(layer.xml, key::kRuntimeInfo, node.metadata);
  for (size_t k = 0; k < layer.inputs.size() && node.bodies().empty(); ++k) {
    if (layer.inputs[k].child("rt_info"))
      keep_runtime_info(layer.inputs[k], key::input_info(layer.type, k), node.metadata);
  }
  for (size_t k = 0; k < outputs.size(); ++k) annotate_output(layer.outputs[k], *outputs[k]);
  return outputs;
}

void GraphReader::read_layers() {
  for (const Layer* layer : outline_.live_layers()) {
    if (layer->type == "Parameter") {
      require(outputs_.contains(layer), "its port map does not feed Parameter '{}'", layer->name);
    } else if (layer->type != "Result") {
      outputs_.emplace(layer, concerning(*layer, [&] { return read_layer(*layer); }));
    }
  }
}

}  // namespace regraft::openvino
