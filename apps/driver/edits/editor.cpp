#include "regraft/apps/driver/edits/editor.h"

#include <algorithm>
#include <ranges>

#include "regraft/apps/driver/edits/cut.h"
#include "regraft/apps/driver/edits/literals.h"
#include "regraft/apps/driver/edits/names.h"
#include "regraft/apps/driver/edits/naming.h"
#include "regraft/core/error.h"
#include "regraft/core/infer.h"
#include "regraft/core/text/spell.h"
#include "regraft/io/annotations.h"
#include "regraft/passes/precision/half.h"

namespace regraft::edits {
namespace {

template <class Parse>
auto parsed(std::string_view flag, const std::string& name, const Parse& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    throw UsageError(str("{} for '{}': {}", flag, name, error.what()));
  }
}

// What is asked of the inputs: the graph's own, and those that a cut makes.
class InputRequests {
 public:
  InputRequests(const Graph& graph, const Values& new_inputs, const Edits& edits) {
    ValueIndex index("input");
    for (Value* input : graph.parameters()) index.add(input);
    for (Value* input : new_inputs) index.add(input);
    Settings settings = edits.input_shapes;
    if (const Value* only = only_input(graph, new_inputs)) {
      for (Setting& setting : settings) {
        if (!setting.name && !setting.text.contains(':') && is_plain_shape(setting.text)) setting.name = only->name;
      }
    }
    for (const auto& [name, text] : index.vocabulary().split_settings("--input-shape", "NAME:1,3,224,224", settings)) {
      shapes_.emplace_back(index.at(name), parsed("--input-shape", name, [&] { return parse_sizes(text, name); }));
    }
    for (auto& [name, text] : index.vocabulary().split_settings("--input-value", "NAME=VALUE", edits.input_values)) {
      values_.emplace_back(index.at(name), std::move(text));
    }
  }

  std::vector<std::pair<Value*, Shape>> shapes_for(const Values& inputs) const {
    auto shapes = shapes_;
    std::erase_if(shapes, [&](const auto& entry) { return !std::ranges::contains(inputs, entry.first); });
    return shapes;
  }

  // A value's sizes hold for the other inputs that share their names.
  void set_values(const Values& inputs, Resizing& resizing) {
    for (const auto& [input, text] : values_) {
      if (!std::ranges::contains(inputs, input)) continue;
      const Tensor& tensor = constants_[input] =
          parsed("--input-value", input->name, [&] { return parse_value(text, input->name, input->declared); });
      resizing.set_shapes(inputs, {{input, to_shape(tensor.shape())}});
    }
  }

  const Tensor* constant_for(const Value* input) const {
    const auto found = constants_.find(input);
    return found == constants_.end() ? nullptr : &found->second;
  }

 private:
  static bool is_plain_shape(std::string_view text) {
    return text.find_first_of("0123456789?-[") == 0 || text.contains(',');
  }

  // The one that a shape with no name is for.
  static const Value* only_input(const Graph& graph, const Values& new_inputs) {
    Values required = new_inputs;
    for (const GraphInput& input : graph.inputs()) {
      if (new_inputs.empty() && !input.default_value) required.push_back(input.value);
    }
    return required.size() == 1 ? required[0] : nullptr;
  }

  std::vector<std::pair<Value*, Shape>> shapes_;
  std::vector<std::pair<Value*, std::string>> values_;
  std::unordered_map<const Value*, Tensor> constants_;
};

void add_size_names(const Type& type, Strings& names) {
  for (const Dim& size : type.shape.value_or(Shape())) {
    const std::string& name = name_of_size(size).text();
    if (!name.empty() && !std::ranges::contains(names, name)) names.push_back(name);
  }
}

// A name that only outputs have can be changed, but its size is not the user's to fix.
std::map<Name, Dim> parse_dims(const Settings& settings, const Graph& graph, const Strings& of_inputs) {
  Vocabulary known{"dimension", of_inputs};
  for (const GraphOutput& output : graph.outputs()) add_size_names(output.declared, known.names);
  std::map<Name, Dim> sizes;
  for (const auto& [name, text] : known.split_settings("--dim", "NAME=SIZE", settings)) {
    sizes[name] = parsed("--dim", name, [&] {
      Dim size = parse_size(text, name);
      require(!size.is_unknown(), "it is open already; give a size or a name");
      require(!size.constant() || std::ranges::contains(of_inputs, name),
              "only outputs have this dimension, and their sizes follow the inputs'");
      return size;
    });
  }
  return sizes;
}

void check_default(const Interface::Input& input) {
  if (!input.default_value) return;
  const Type type = Type::tensor(input.default_value->type(), to_shape(input.default_value->shape()));
  require(!contradict(type, input.value->declared), "input '{}' would be {}, but its default is {}", input.value->name,
          spell(input.value->declared), spell(type));
}

template <class Declare>
Model with_outputs_declared(const Model& model, const Declare& declare) {
  Interface interface = interface_of(*model.graph);
  for (Interface::Output& output : interface.outputs) output.declared = declare(output.declared, *output.value);
  return with_interface(model, interface);
}

}  // namespace

bool Editor::widens_inputs(const Graph& graph) const {
  if (edits_.input_shapes.empty() && edits_.dims.empty()) return false;
  // The sizes in a cut model, and the ranges that --dim may lift, are not worth telling apart.
  if (!edits_.inputs.empty() || !edits_.dims.empty()) return true;
  const auto shapes = InputRequests(graph, {}, edits_).shapes_for(graph.parameters());
  return std::ranges::any_of(shapes, [](const auto& entry) { return widens(*entry.first, entry.second); });
}

Model Editor::read(const std::string& path, const std::function<Model(const ReadOptions&)>& source,
                   ReadOptions options) const {
  const auto read_once = [&] { return source ? source(options) : read_model(path, options); };
  Model model = read_once();
  options.expects_other_sizes = format_of(path) == Format::OpenVino && widens_inputs(*model.graph);
  return options.expects_other_sizes ? read_once() : std::move(model);
}

Model Editor::with_new_interface(const Model& model) {
  Graph& graph = *model.graph;
  if (edits_.sets_inputs()) faults_ = FaultFinder(graph);
  const Cut cut(graph, edits_);
  InputRequests requests(graph, cut.new_inputs(), edits_);
  const Values inputs = graph.parameters();

  Resizing resizing;
  Strings size_names;
  for (const Value* input : inputs) add_size_names(input->declared, size_names);
  resizing.set_shapes(inputs, requests.shapes_for(inputs));
  for (const Value* input : inputs) add_size_names(input->declared, size_names);
  resizing.set_dims(inputs, parse_dims(edits_.dims, graph, size_names));
  requests.set_values(inputs, resizing);
  if (resizing.widens()) forget_declared_sizes(graph);
  infer(graph);

  cut.declare_new_inputs();
  Values all_inputs = inputs;
  all_inputs.append_range(cut.new_inputs());
  resizing.set_shapes(all_inputs, requests.shapes_for(cut.new_inputs()));
  requests.set_values(cut.new_inputs(), resizing);

  Interface interface = cut.interface();
  for (Interface::Input& input : interface.inputs) {
    const Tensor* constant = requests.constant_for(input.value);
    if (constant) input.default_value = *constant;
    input.is_frozen = constant || (edits_.freeze_defaults && input.default_value);
    if (edits_.sets_inputs()) check_default(input);
  }
  Model edited = with_interface(model, interface);
  if (!edits_.sets_inputs()) return edited;
  if (resizing.widens()) {
    forget_declared_sizes(*edited.graph);
    infer(*edited.graph);
  }
  faults_.check(*edited.graph);
  require(resizing.rank_change().empty(), "{}", resizing.rank_change());
  faults_.check_opened(*edited.graph, resizing.opened_axes());
  return with_outputs_declared(edited,
                               [&](const Type& type, const Value& value) { return resizing.follow(type, value); });
}

Model Editor::before_passes(Model model, Format format) {
  // A cut comes first, as it may remove what the format cannot hold.
  if (edits_.cuts() || edits_.sets_inputs()) model = with_new_interface(model);
  model = fitted_to(std::move(model), format);
  return edits_.names_values() ? with_names(std::move(model), edits_) : std::move(model);
}

Model Editor::after_passes(Model model) const {
  if (edits_.names_values()) remove_barriers(*model.graph);
  // Folding shows sizes, and so faults, that inference alone does not.
  if (edits_.sets_inputs()) {
    faults_.check(*model.graph);
    model = with_outputs_declared(model, with_known_sizes);
  }
  if (edits_.fp16) passes::convert_to_half(*model.graph);
  return edits_.strip_metadata ? without_metadata(model) : std::move(model);
}

}  // namespace regraft::edits
