#pragma once

#include <unordered_set>

#include "regraft/core/model.h"

// A graph's inputs and outputs are fixed, so a model gets others by being copied.
namespace regraft {

// In terms of the values of a model's main graph. Any of them may become an input, a constant or an output.
struct Interface {
  struct Input {
    // It gives the input its name, declared type and metadata.
    Value* value = nullptr;
    std::optional<Tensor> default_value;
    // It is no input, but a constant with the default value.
    bool is_frozen = false;
  };
  struct Output {
    std::string name;
    Value* value = nullptr;
    Type declared;
    Metadata metadata;
  };

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  // Nodes that the copy does without. Nothing else may need them.
  std::unordered_set<const Node*> left_out;
};

Interface interface_of(const Graph& graph);

// With facts.
Model with_interface(const Model& model, const Interface& interface);
// Each input that has a default becomes that constant.
Model with_defaults_frozen(const Model& model);

}  // namespace regraft
