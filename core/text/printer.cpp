#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "regraft/core/op.h"
#include "regraft/core/schema/schema.h"
#include "regraft/core/text/comments.h"
#include "regraft/core/text/lexer.h"
#include "regraft/core/text/text.h"

namespace regraft {
namespace {

std::string padded(std::string text, size_t width) {
  text.resize(std::max(width, text.size() + 1), ' ');
  return text;
}

bool names_an_element_type(Name op, Name attribute) {
  return !op.text().contains("::") && (attribute == "to" || attribute == "dtype" || attribute == "output_dtype");
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options, std::function<std::string(const Node&)> comment_on = {},
                   NodeFilter shows = {})
      : options_(options), comment_on_(std::move(comment_on)), shows_(std::move(shows)) {}

  std::string print(const Model& model) {
    for (const auto& [domain, version] : model.opsets) {
      line(str("opset {}{}", domain.empty() ? "" : spell_string(domain) + " ", version));
    }
    if (const std::string text = annotation({}, model.metadata); !text.empty()) line(text.substr(1));
    print_with_own_interface("graph", *model.graph, {});
    return std::move(text_);
  }

  // For the model that has been printed.
  References references(const Graph& graph) const {
    References all;
    for (const auto& [value, name] : names_) all.emplace(value, reference(value));
    for_each_node(graph, [&](const Node& node) {
      for (const Value* output : node.outputs()) all.try_emplace(output, reference(output));
    });
    return all;
  }

 private:
  using Taken = std::unordered_set<std::string>;

  void line(std::string_view text) { text_.append(indent_, ' ').append(text) += '\n'; }

  void open(const std::string& header, const std::string& comment = {}) {
    line(header + " {" + comment);
    indent_ += 2;
  }

  void close() {
    indent_ -= 2;
    line("}");
  }

  // An unnamed constant with one use is written where it is used.
  bool is_inline(const Value& value) const {
    const Node* constant = value.produced_by("Constant");
    return constant && value.has_one_use() && value.name.empty() &&
           (!options_.metadata || (value.metadata.empty() && constant->metadata.empty() && constant->name.empty()));
  }

  void give_name(const Value& value, Taken& taken) {
    const std::string stem = value.name.empty() ? "v" : value.name + "_";
    std::string name = value.name;
    while (name.empty() || !taken.insert(name).second) name = stem + std::to_string(++last_suffix_[stem]);
    names_[&value] = std::move(name);
  }

  // Values that have a name get it first, so that no made-up name takes it from them.
  void give_names(const Graph& graph, Taken taken) {
    Values values;
    for (const GraphInput& input : graph.inputs()) values.push_back(input.value);
    for (const Node& node : graph.nodes()) values.append_range(node.outputs());
    for (const Value* value : values) {
      if (!value->name.empty() && taken.insert(value->name).second) names_[value] = value->name;
    }
    for (const Value* value : values) {
      const bool needs_name = value->is_used() || !value->name.empty();
      if (!names_.contains(value) && needs_name && !is_inline(*value)) give_name(*value, taken);
    }
  }

  std::string reference(const Value* value) const {
    if (value && is_inline(*value)) return literal(value->producer()->attribute<Tensor>("value"));
    const auto found = names_.find(value);
    return found == names_.end() ? "_" : spell_name(found->second);
  }

  std::string literal(const Tensor& tensor) const {
    const bool is_list = tensor.type() == ElementType::I64 && tensor.rank() == 1;
    return is_list && tensor.count() <= options_.max_elements ? str("[{}]", join(tensor.to_ints()))
                                                              : spell(tensor, options_.max_elements);
  }

  std::string annotation(const std::optional<std::string>& name, const Metadata& metadata) const {
    if (!options_.metadata || (!name && metadata.empty())) return {};
    Strings items;
    if (name) items.push_back("name=" + spell_string(*name));
    for (const auto& [key, text] : metadata) items.push_back(spell_string(key) + "=" + spell_string(text));
    return str(" @{{{}}}", join(items));
  }

  template <class Annotated>
  std::string annotation(const Annotated& annotated) const {
    return annotation(annotated.name.empty() ? std::nullopt : std::optional(annotated.name), annotated.metadata);
  }

  std::string definition(const Value& value, const Type& type) const {
    const bool is_renamed = !value.name.empty() && names_.at(&value) != value.name;
    return reference(&value) + (type.kind == Type::Kind::Unknown ? "" : ": " + spell(type)) +
           annotation(is_renamed ? std::optional(value.name) : std::nullopt, value.metadata);
  }

  std::string definition(const Value& value) const {
    const bool is_declared = value.producer() ? takes_declared_types(*value.producer()) : !value.port();
    if (is_declared) return definition(value, value.declared);
    return definition(value, options_.types && !value.produced_by("Constant") ? value.type() : Type());
  }

  std::string call(const Node& node) const {
    Strings arguments;
    for (const Value* operand : node.operands()) arguments.push_back(reference(operand));
    if (node.is("Loop") && !node.operand(0)) arguments.clear();
    arguments.append_range(spell_attributes(node, options_.max_elements));
    return str("{}({})", spell_name(node.op().text()), join(arguments));
  }

  void print_hidden(size_t count) {
    if (count > 0) line(str("# ... {} node{}", count, count == 1 ? "" : "s"));
  }

  void print_nodes(const Graph& graph) {
    size_t hidden = 0;
    for (const Node& node : graph.nodes()) {
      if (node.is("Constant") && is_inline(*node.output())) continue;
      if (shows_ && !shows_(node)) {
        hidden += !node.is("Constant");
        continue;
      }
      print_hidden(std::exchange(hidden, 0));
      std::string text = join(node.outputs(), ", ", [&](const Value* output) { return definition(*output); });
      if (!text.empty()) text += " = ";
      text += (node.is("Constant") ? literal(node.attribute<Tensor>("value")) : call(node)) + annotation(node);
      std::string comment = comment_on_ ? comment_on_(node) : "";
      if (!comment.empty()) comment.insert(0, "  # ");
      if (node.bodies().empty()) {
        line(text + comment);
      } else {
        open(text, comment);
        print_bodies(node);
        close();
      }
    }
    print_hidden(hidden);
  }

  void print_with_own_interface(const std::string& title, const Graph& graph, const Taken& taken) {
    give_names(graph, taken);
    const auto input_text = [&](const GraphInput& input) {
      return definition(*input.value) +
             (input.default_value ? " = " + spell(*input.default_value, options_.max_elements) : "");
    };
    open(str("{}({}){}", title, join(graph.inputs(), ", ", input_text), annotation(graph)));
    print_nodes(graph);
    print_return(join(graph.outputs(), ", ", [&](const GraphOutput& output) {
      const Value* value = output.value();
      const bool has_that_name = value->name == output.name && names_.at(value) == output.name;
      return reference(value) + (has_that_name ? "" : " as " + spell_name(output.name)) +
             (output.declared.kind == Type::Kind::Unknown ? "" : ": " + spell(output.declared)) +
             annotation({}, output.metadata);
    }));
  }

  void print_return(const std::string& results) {
    line(results.empty() ? "return" : "return " + results);
    close();
  }

  static std::string options_of(const Port& port) {
    return (has_axis(port.role()) ? str(", axis={}", port.axis()) : "") + (port.reverse() ? ", reverse" : "") +
           (port.spec().as_vector ? ", vector" : "");
  }

  static std::string port_heading(std::string_view direction, std::optional<size_t> position, std::string_view role) {
    return padded(position ? str("{} {}", direction, *position) : "", 6) + padded(std::string(role), 10);
  }

  // A parameter has one name in all of the node's bodies.
  Taken print_input_ports(const Node& node) {
    Taken taken;
    size_t position = 0;
    for (const Port* port : node.ports()) {
      if (!has_parameter(port->role())) continue;
      give_name(*port->parameter(), taken);
      for (const Value* parameter : port->parameters()) names_[parameter] = auto(names_.at(port->parameter()));
      line(port_heading("in", port->input() ? std::optional(position++) : std::nullopt, name_of(port->role())) +
           (takes_input(port->role()) ? reference(port->input()) + " " : "") + "-> " + definition(*port->parameter()) +
           options_of(*port));
    }
    return taken;
  }

  void print_output_ports(const Node& loop) {
    size_t position = 0;
    for (const Port* port : loop.ports()) {
      if (!has_result(port->role())) continue;
      const Value* parameter = port->parameter();
      line(port_heading("out", port->output() ? std::optional(position++) : std::nullopt,
                        parameter ? "next" : name_of(port->role())) +
           (parameter ? reference(parameter) + " = " : "") + reference(port->result()) +
           (port->output() ? " -> " + reference(port->output()) + options_of(*port) : ""));
    }
  }

  void print_bodies(const Node& node) {
    const Taken parameters = print_input_ports(node);
    if (node.is("Loop")) {
      if (const std::string text = annotation(node.body()); !text.empty()) line("body" + text);
      give_names(node.body(), parameters);
      print_nodes(node.body());
      print_output_ports(node);
    } else if (node.is("If")) {
      for (const auto& branch : node.bodies()) {
        give_names(*branch, parameters);
        open(branch->role() + annotation(*branch));
        print_nodes(*branch);
        print_return(join(branch->results(), ", ", [&](const Use* result) { return reference(result->value()); }));
      }
    } else {
      line("bodies " + join(node.bodies(), ", ", [](const auto& body) { return spell_name(body->role()); }));
      for (const auto& body : node.bodies()) print_with_own_interface(spell_name(body->role()), *body, parameters);
    }
  }

  const PrintOptions& options_;
  std::function<std::string(const Node&)> comment_on_;
  NodeFilter shows_;
  std::string text_;
  size_t indent_ = 0;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<std::string, size_t> last_suffix_;
};

}  // namespace

Strings spell_attributes(const Node& node, int64_t max_elements) {
  Strings spelt;
  const Schema* schema = node.attributes().empty() ? nullptr : find_schema(node.op());
  for (const auto& [name, value] : node.attributes()) {
    const Attribute* fallback = schema ? schema->defaults.find(name.text()) : nullptr;
    if (fallback && identical(*fallback, value)) continue;
    const auto* number = std::get_if<int64_t>(&value);
    const auto type = static_cast<ElementType>(number && names_an_element_type(node.op(), name) ? *number : 0);
    spelt.push_back(str("{}={}", is_plain_word(name.text()) ? name.text() : spell_name(name.text()),
                        is_known(type) ? std::string(name_of(type)) : spell(value, max_elements)));
  }
  return spelt;
}

std::string print_model(const Model& model, const PrintOptions& options) { return Printer(options).print(model); }

std::string print_model(const Model& model, const PrintOptions& options,
                        const std::function<std::string(const Node&)>& comment_on, const NodeFilter& shows) {
  return Printer(options, comment_on, shows).print(model);
}

References references_in_text(const Model& model, const PrintOptions& options) {
  Printer printer(options);
  printer.print(model);
  return printer.references(*model.graph);
}

}  // namespace regraft
