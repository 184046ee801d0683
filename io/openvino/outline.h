#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <pugixml.hpp>

#include "regraft/core/error.h"

// The layers and edges of one graph in a file, with the file's ids resolved.
namespace regraft::openvino {

struct Layer {
  struct Source {
    const Layer* layer = nullptr;
    size_t output = 0;
  };

  pugi::xml_node xml;
  std::string_view name;
  std::string_view type;
  std::vector<pugi::xml_node> inputs;
  std::vector<pugi::xml_node> outputs;
  // One for each input.
  std::vector<Source> sources;
};

// Names the layer in any Error.
template <class Action>
auto concerning(const Layer& layer, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{} '{}': {}", layer.type, layer.name, error.what());
  }
}

// These throw an Error if it is malformed, or missing with no fallback.
int64_t integer_of(pugi::xml_node element, const char* attribute);
int64_t integer_of(pugi::xml_node element, const char* attribute, int64_t fallback);

class Outline {
 public:
  // `graph` is a <net> or a body.
  explicit Outline(pugi::xml_node graph);
  Outline(const Outline&) = delete;
  Outline& operator=(const Outline&) = delete;
  ~Outline() = default;

  // In the file's order.
  const std::vector<Layer>& layers() const { return layers_; }
  // Null if there is none.
  const Layer* find(int64_t id) const;
  // The Results, the layers that keep state, and all that they are computed from, each after its sources.
  std::vector<const Layer*> live_layers() const;

 private:
  void connect(pugi::xml_node edge);

  std::vector<Layer> layers_;
  std::unordered_map<int64_t, size_t> by_id_;
};

}  // namespace regraft::openvino
