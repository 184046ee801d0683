#include "regraft/apps/driver/edits/naming.h"

#include <algorithm>
#include <map>

#include "regraft/apps/driver/edits/names.h"
#include "regraft/apps/driver/edits/shapes.h"
#include "regraft/core/error.h"
#include "regraft/core/infer.h"
#include "regraft/core/interface.h"
#include "regraft/core/rewire.h"
#include "regraft/io/annotations.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::edits {
namespace {

constexpr std::string_view kBarrierOp = "regraft::Barrier";

void pin(Value& value, const std::string& name) {
  Graph& graph = value.graph();
  // Formats need axes and the like to be plain constants.
  if (!value.constant() || is_float(value.element_type())) {
    Value& passed = *graph.add_node(kBarrierOp, {&value}, {}, 1, place_after(value)).output();
    passed.declared = value.type().item ? value.type().without_shape() : value.type();
    for (size_t axis = 0; axis < passed.declared.rank().value_or(0); ++axis) {
      Dim& size = (*passed.declared.shape)[axis];
      if (!size.constant() && name_of_size(size).empty()) size = Dim::unknown();
    }
    redirect_uses(value, passed);
  }
  graph.add_node(onnx_io::kKeepOp, {&value}, {{"names", Strings{name}}}, 0, place_after(value));
}

class Naming {
 public:
  explicit Naming(const Graph& graph) : index_(ValueIndex::of(graph)), interface_(interface_of(graph)) {}

  const Vocabulary& vocabulary() const { return index_.vocabulary(); }

  void keep(const std::string& name) {
    if (!is_input_name(name) && !std::ranges::contains(interface_.outputs, name, &Interface::Output::name))
      pinned_.emplace_back(name, index_.at(name));
  }

  void rename(const std::vector<Assignment>& renames) {
    const std::vector<Interface::Output> old_outputs = interface_.outputs;
    for (const auto& [old_name, name] : renames) {
      if (name.empty()) throw UsageError(str("--rename: '{}' is given no new name", old_name));
      Value* value = index_.at(old_name);
      const bool is_output_name = std::ranges::contains(old_outputs, old_name, &Interface::Output::name);
      const bool is_input = is_an_input(value) && (!is_output_name || is_input_name(old_name));
      bool is_output = false;
      for (size_t k = 0; k < old_outputs.size(); ++k) {
        // Any of a value's other names stands for the output that it is.
        if (is_output_name ? old_outputs[k].name != old_name : is_input || is_output || old_outputs[k].value != value)
          continue;
        is_output = true;
        interface_.outputs[k].name = name;
        forget_other_names(interface_.outputs[k].metadata);
      }
      if (!is_input && !is_output) pinned_.emplace_back(name, value);
      if (is_input || !is_an_input(value)) renamed_.emplace_back(name, value);
    }
  }

  // The graph is changed in place, all but its outputs.
  const Interface& finish() {
    for (const auto& [name, value] : renamed_) {
      value->name = name;
      forget_other_names(value->metadata);
    }
    for (const Interface::Input& input : interface_.inputs) claim(input.value->name, input.value);
    for (const Interface::Output& output : interface_.outputs) claim(output.name, output.value);
    for (const auto& [name, value] : pinned_) claim(name, value);
    for (const auto& [name, value] : pinned_) pin(*value, name);
    return interface_;
  }

 private:
  bool is_an_input(const Value* value) const {
    return std::ranges::contains(interface_.inputs, value, &Interface::Input::value);
  }
  bool is_input_name(const std::string& name) const {
    return is_an_input(index_.at(name)) && index_.at(name)->name == name;
  }

  void claim(const std::string& name, const Value* value) {
    if (owners_.try_emplace(name, value).first->second != value)
      throw UsageError(str("--rename: two values would be named '{}'", name));
  }

  ValueIndex index_;
  Interface interface_;
  std::vector<std::pair<std::string, Value*>> renamed_;
  std::vector<std::pair<std::string, Value*>> pinned_;
  std::map<std::string, const Value*> owners_;
};

}  // namespace

Model with_names(Model&& model, const Edits& edits) {
  Naming naming(*model.graph);
  const std::vector<Assignment> renames = naming.vocabulary().split_settings("--rename", "OLD=NEW", edits.renames);
  for (const std::string& name : naming.vocabulary().split_lists("--keep", edits.kept)) {
    if (!std::ranges::contains(renames, name, &Assignment::first)) naming.keep(name);
  }
  naming.rename(renames);
  return with_interface(model, naming.finish());
}

void remove_barriers(Graph& graph) {
  std::vector<Node*> barriers;
  for_each_node(graph, [&](Node& node) {
    if (node.is(kBarrierOp)) barriers.push_back(&node);
  });
  for (Node* barrier : barriers) {
    redirect_uses(*barrier->output(), *barrier->operand(0));
    erase_unused(*barrier);
  }
  if (!barriers.empty()) infer(graph);
}

}  // namespace regraft::edits
