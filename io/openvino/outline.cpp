#include "regraft/io/openvino/outline.h"

#include <algorithm>

#include "regraft/io/openvino/vocabulary.h"

namespace regraft::openvino {
namespace {

// OpenVINO ignores the case of a type, and knows some by two names.
std::string_view canonical_type(std::string_view type) {
  constexpr std::string_view kUsual[] = {"Const", "Parameter", "Result",  "TensorIterator", "Loop",  "If",
                                         "ReLU",  "PReLU",     "SoftMax", "ReadValue",      "Assign"};
  if (equal_ignoring_case(type, "Constant")) return "Const";
  const auto* found = std::ranges::find_if(kUsual, [&](auto usual) { return equal_ignoring_case(type, usual); });
  return found == std::end(kUsual) ? type : *found;
}

std::vector<pugi::xml_node> ports_of(pugi::xml_node list) {
  const auto ports = list.children("port");
  return {ports.begin(), ports.end()};
}

Layer layer_of(pugi::xml_node xml) {
  Layer layer{xml, xml.attribute("name").value(), canonical_type(xml.attribute("type").value()),
              ports_of(xml.child("input")), ports_of(xml.child("output"))};
  require(!layer.type.empty(), "layer '{}' has no type", layer.name);
  layer.sources.resize(layer.inputs.size());
  concerning(layer, [&] {
    if (layer.type == "Result") {
      require(layer.inputs.size() == 1 && layer.outputs.empty(), "it must have one input and no output");
    } else if (layer.type == "Parameter" || layer.type == "Const") {
      require(layer.inputs.empty() && layer.outputs.size() == 1, "it must have one output and no input");
    }
  });
  return layer;
}

// Ids are arbitrary: a port's place in its list says which operand or output it is.
size_t position_of(const std::vector<pugi::xml_node>& ports, int64_t id, std::string_view side) {
  const auto has_id = [&](pugi::xml_node port) { return integer_of(port, "id") == id; };
  // They are nearly always consecutive.
  const size_t likely = ports.empty() ? 0 : static_cast<size_t>(id) - static_cast<size_t>(integer_of(ports[0], "id"));
  if (likely < ports.size() && has_id(ports[likely])) return likely;
  const auto found = std::ranges::find_if(ports, has_id);
  require(found != ports.end(), "an edge joins its {} port {}, which it does not have", side, id);
  return found - ports.begin();
}

}  // namespace

int64_t integer_of(pugi::xml_node element, const char* attribute) {
  try {
    return parse_integer(element.attribute(attribute).value(), attribute);
  } catch (const Error& error) {
    fail("in <{}>, {}", element.name(), error.what());
  }
}

int64_t integer_of(pugi::xml_node element, const char* attribute, int64_t fallback) {
  return element.attribute(attribute) ? integer_of(element, attribute) : fallback;
}

Outline::Outline(pugi::xml_node graph) {
  require(graph.child("layers"), "<{}> has no <layers>", graph.name());
  for (const pugi::xml_node xml : graph.child("layers").children("layer")) {
    const Layer& layer = layers_.emplace_back(layer_of(xml));
    concerning(layer, [&] {
      const auto [entry, is_new] = by_id_.emplace(integer_of(xml, "id"), layers_.size() - 1);
      require(is_new, "its id, {}, is also that of '{}'", entry->first, layers_[entry->second].name);
    });
  }
  for (const pugi::xml_node edge : graph.child("edges").children("edge")) connect(edge);
}

const Layer* Outline::find(int64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &layers_[found->second];
}

void Outline::connect(pugi::xml_node edge) {
  const int64_t from_id = integer_of(edge, "from-layer");
  const int64_t to_id = integer_of(edge, "to-layer");
  const Layer* from = find(from_id);
  const Layer* to = find(to_id);
  require(from || to, "an edge joins layers {} and {}, and neither exists", from_id, to_id);
  concerning(from ? *from : *to, [&] {
    require(from && to, "an edge joins it to layer {}, which does not exist", from ? to_id : from_id);
  });
  const size_t output =
      concerning(*from, [&] { return position_of(from->outputs, integer_of(edge, "from-port"), "output"); });
  concerning(*to, [&] {
    const int64_t port = integer_of(edge, "to-port");
    Layer::Source& source = layers_[to - layers_.data()].sources[position_of(to->inputs, port, "input")];
    require(!source.layer, "two edges lead to its port {}", port);
    source = {from, output};
  });
}

std::vector<const Layer*> Outline::live_layers() const {
  enum class State { New, Open, Done };
  std::vector<State> states(layers_.size());
  const auto state = [&](const Layer* layer) -> State& { return states[layer - layers_.data()]; };
  std::vector<const Layer*> order;
  // Each open layer, and how many of its sources have been looked at. A long chain would overflow the call stack.
  std::vector<std::pair<const Layer*, size_t>> path;
  const auto enter = [&](const Layer* layer) {
    require(state(layer) != State::Open, "{} '{}': it is part of a cycle", layer->type, layer->name);
    if (state(layer) == State::Done) return;
    state(layer) = State::Open;
    path.emplace_back(layer, 0);
  };
  for (const std::string_view root : {"ReadValue", "Result", "Assign"}) {
    for (const Layer& start : layers_) {
      if (start.type == root) enter(&start);
      while (!path.empty()) {
        const Layer* layer = path.back().first;
        if (const size_t next = path.back().second++; next < layer->sources.size()) {
          require(layer->sources[next].layer, "{} '{}': no edge leads to its port {}", layer->type, layer->name,
                  layer->inputs[next].attribute("id").value());
          enter(layer->sources[next].layer);
        } else {
          state(layer) = State::Done;
          order.push_back(layer);
          path.pop_back();
        }
      }
    }
  }
  return order;
}

}  // namespace regraft::openvino
