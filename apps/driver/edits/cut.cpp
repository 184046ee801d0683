#include "regraft/apps/driver/edits/cut.h"

#include <algorithm>
#include <unordered_set>

#include "regraft/apps/driver/edits/names.h"
#include "regraft/apps/driver/edits/shapes.h"
#include "regraft/core/error.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::edits {
namespace {

Value* value_to_cut_at(const ValueIndex& index, std::string_view flag, const std::string& name) {
  Value* value = index.at(name);
  if (const Node* owner = value->graph().owner()) {
    throw UsageError(str("{}: '{}' is inside {}, and only the main graph can be cut", flag, name, describe(*owner)));
  }
  return value;
}

// What the outputs are computed from, back to the inputs.
class Needs {
 public:
  Needs(const Graph& graph, const Values& inputs) : graph_(graph), inputs_(inputs) {}

  void add(const Value* wanted) {
    for (std::vector pending{wanted}; !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!value || !values_.insert(value).second || std::ranges::contains(inputs_, value)) continue;
      if (!value->producer()) continue;
      for (const Node* node : with_assignments(*value->producer())) {
        if (!nodes_.insert(node).second) continue;
        for (const Use* use : node->inputs()) pending.push_back(use->value());
      }
    }
  }

  bool has(const Value* value) const { return values_.contains(value); }
  bool has(const Node& node) const { return nodes_.contains(&node); }

 private:
  // What a variable holds was computed by the call before.
  std::vector<const Node*> with_assignments(const Node& node) const {
    std::vector nodes{&node};
    if (!node.is("openvino::ReadValue")) return nodes;
    const auto variable = [](const Node& layer) { return layer.attributes().get_or<std::string>("variable_id", ""); };
    for (const Node& other : graph_.nodes()) {
      if (other.is("openvino::Assign") && variable(other) == variable(node)) nodes.push_back(&other);
    }
    return nodes;
  }

  const Graph& graph_;
  const Values& inputs_;
  std::unordered_set<const Value*> values_;
  std::unordered_set<const Node*> nodes_;
};

}  // namespace

Cut::Cut(const Graph& graph, const Edits& edits)
    : graph_(graph), outputs_(interface_of(graph).outputs), is_whole_(!edits.cuts()) {
  if (is_whole_) return;
  const ValueIndex index = ValueIndex::of(graph);
  std::vector<Interface::Output> outputs;
  for (const std::string& name : index.vocabulary().split_lists("--outputs", edits.outputs)) {
    const auto old = std::ranges::find(outputs_, name, &Interface::Output::name);
    outputs.push_back(old != outputs_.end() ? *old
                                            : Interface::Output{name, value_to_cut_at(index, "--outputs", name)});
  }
  if (!outputs.empty()) outputs_ = std::move(outputs);

  for (const std::string& name : index.vocabulary().split_lists("--inputs", edits.inputs)) {
    Value* value = value_to_cut_at(index, "--inputs", name);
    if (std::ranges::contains(inputs_, value)) continue;
    inputs_.push_back(value);
    if (!value->producer()) continue;
    value->name = name;
    value->metadata.clear();
    new_inputs_.push_back(value);
  }
}

void Cut::declare_new_inputs() const {
  // Sizes that are known to be equal share a name, so that they still are.
  std::vector<std::pair<Dim, Dim>> named;
  for (Value* input : new_inputs_) {
    Type type = input->type();
    require(type.item || is_known(type.element), "the type of '{}' is unknown, so it cannot be an input", input->name);
    if (type.item) type = type.without_shape();
    for (size_t axis = 0; axis < type.rank().value_or(0); ++axis) {
      Dim& size = (*type.shape)[axis];
      if (size.constant() || !name_of_size(size).empty()) continue;
      const auto equal = std::ranges::find(named, size, &std::pair<Dim, Dim>::first);
      size = equal != named.end() ? equal->second
                                  : named.emplace_back(size, Dim::named(str("{}_dim{}", input->name, axis))).second;
    }
    input->declared = std::move(type);
  }
}

Interface Cut::interface() const {
  if (is_whole_) return interface_of(graph_);
  Needs needs(graph_, inputs_);
  for (const Interface::Output& output : outputs_) needs.add(output.value);

  Interface part{.outputs = outputs_};
  for (Value* input : inputs_) {
    if (input->producer() && !needs.has(input))
      throw UsageError(str("--inputs: no output is computed from '{}'", input->name));
    const auto old = std::ranges::find(graph_.inputs(), input, &GraphInput::value);
    part.inputs.push_back({input, old != graph_.inputs().end() ? old->default_value : std::nullopt});
  }
  for (const auto& [input, default_value] : graph_.inputs()) {
    if (needs.has(input) && !std::ranges::contains(inputs_, input)) part.inputs.push_back({input, default_value});
  }
  for (const Node& node : graph_.nodes()) {
    if (!node.is(onnx_io::kKeepOp)) {
      if (!needs.has(node)) part.left_out.insert(&node);
      continue;
    }
    for (Use* use : node.inputs()) {
      if (!needs.has(use->value())) use->set(nullptr);
    }
  }
  return part;
}

}  // namespace regraft::edits
