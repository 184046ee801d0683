#include "regraft/io/pictures/json.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "regraft/core/conditional/tags.h"
#include "regraft/core/text/utf8.h"

// The text is written as the graph is walked: a document tree of a large body would take gigabytes.
namespace regraft::pictures {
namespace {

// JSON cannot hold a byte that is not UTF-8, so that becomes the four characters \xHH.
std::string json_string(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    if (length == 0) {
      result += str("\\\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (code == '"' || code == '\\') {
      result += {'\\', text[0]};
    } else if (code < ' ' || (code >= 0x7F && code <= 0x9F)) {
      result += str("\\u{:04x}", static_cast<uint32_t>(code));
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  result += '"';
  return result;
}

template <class Range, class Spell>
std::string json_list(const Range& items, Spell spell) {
  return "[" + join(items, ", ", spell) + "]";
}

template <class Range, class Spell>
std::string json_object(const Range& entries, Spell spell) {
  return "{" +
         join(entries, ", ",
              [&](const auto& entry) { return json_string(str("{}", entry.first)) + ": " + spell(entry.second); }) +
         "}";
}

std::string json_integer(int64_t number) { return std::to_string(number); }

// A float keeps its point, so that it is not taken for an integer.
template <class Float>
std::string json_float(Float number) {
  if (std::isnan(number)) return R"("nan")";
  const std::string text = str("{}", number);
  return std::isinf(number) ? json_string(text) : text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string json_elements(const Tensor& tensor) {
  using enum ElementType;
  const ElementType type = tensor.type();
  if (type == String) return json_list(tensor.strings(), json_string);
  if (type == C64 || type == C128) {
    const Bytes bytes = tensor.bytes();
    return type == C64 ? json_list(bytes.as<float>(), json_float<float>)
                       : json_list(bytes.as<double>(), json_float<double>);
  }
  if (is_float(type))
    return json_list(tensor.to_doubles(), [&](double number) {
      return type == F64 ? json_float(number) : json_float(static_cast<float>(number));
    });
  return json_list(tensor.to_ints(), [&](int64_t number) -> std::string {
    if (type == Bool) return number != 0 ? "true" : "false";
    return type == U64 ? std::to_string(static_cast<uint64_t>(number)) : json_integer(number);
  });
}

std::string json_size(const Dim& size) {
  return size.constant() ? json_integer(*size.constant()) : size.is_unknown() ? "null" : json_string(size.to_string());
}

// Without braces.
std::string type_fields(const Type& type) {
  std::string text = R"("type": )" + json_string(spell(type));
  if (!type.is_tensor()) return text;
  text.append(R"(, "element": )").append(json_string(spell(Type::tensor(type.element, Shape()))));
  return text.append(R"(, "shape": )").append(type.shape ? json_list(*type.shape, json_size) : "null");
}

class JsonWriter {
 public:
  JsonWriter(const View& view, const PrintOptions& options) : view_(view), options_(options), tags_(view.graph()) {}

  std::string write(const Model& model) && {
    text_ = "{\n  \"version\": 1";
    field("opsets", json_object(model.opsets, json_integer));
    metadata(model.metadata);
    text_ += ",\n  \"graph\": ";
    write_graph(*model.graph, "  ");
    text_ += ",\n  \"values\": ";
    write_lines(values_, "  ", [&](const Value* value) { write_value(*value); });
    text_ += "\n}\n";
    return std::move(text_);
  }

 private:
  void field(std::string_view key, std::string_view value) { text_.append(", \"").append(key).append("\": ") += value; }

  void metadata(const Metadata& entries) {
    if (options_.metadata && !entries.empty()) field("metadata", json_object(entries, json_string));
  }

  template <class Range, class Write>
  void write_lines(const Range& items, const std::string& indent, Write write_item) {
    text_ += '[';
    bool is_first = true;
    for (const auto& item : items) {
      text_.append(is_first ? "\n  " : ",\n  ").append(indent);
      write_item(item);
      is_first = false;
    }
    text_ += is_first ? "]" : "\n" + indent + "]";
  }

  // Values are numbered as they are first mentioned.
  std::string id(const Value* value) {
    if (!value) return "null";
    if (ids_.size() <= value->serial()) ids_.resize(2 * size_t{value->serial()} + 1);
    size_t& number = ids_[value->serial()];
    if (number == 0) {
      values_.push_back(value);
      number = values_.size();
    }
    return std::to_string(number - 1);
  }

  template <class Range>
  std::string ids(const Range& values) {
    return json_list(values, [&](const Value* value) { return id(value); });
  }

  std::string json_tensor(const Tensor& tensor) const {
    return str("{{{}{}}}", type_fields(Type::tensor(tensor.type(), to_shape(tensor.shape()))),
               tensor.count() > options_.max_elements ? "" : R"(, "elements": )" + json_elements(tensor));
  }

  std::string json_attribute(const Attribute& attribute) const {
    if (const auto* number = std::get_if<int64_t>(&attribute)) return json_integer(*number);
    if (const auto* number = std::get_if<float>(&attribute)) return json_float(*number);
    if (const auto* text = std::get_if<std::string>(&attribute)) return json_string(*text);
    if (const auto* list = std::get_if<Ints>(&attribute)) return json_list(*list, json_integer);
    if (const auto* list = std::get_if<Floats>(&attribute)) return json_list(*list, json_float<float>);
    if (const auto* list = std::get_if<Strings>(&attribute)) return json_list(*list, json_string);
    if (const auto* tensor = std::get_if<Tensor>(&attribute)) return json_tensor(*tensor);
    if (const auto* type = std::get_if<Type>(&attribute)) return "{" + type_fields(*type) + "}";
    return str(R"({{"encoded_bytes": {}}})", std::get<Encoded>(attribute).bytes.size());
  }

  void write_value(const Value& value) {
    text_.append(R"({"id": )") += id(&value);
    field("name", json_string(value.name));
    if (options_.types) text_.append(", ") += type_fields(value.type());
    metadata(value.metadata);
    text_ += '}';
  }

  void write_port(const Port& port) {
    text_.append(R"({"role": )") += json_string(name_of(port.role()));
    if (takes_input(port.role())) field("input", id(port.input()));
    if (has_parameter(port.role())) field("parameters", ids(port.parameters()));
    if (has_result(port.role())) field("results", ids(std::views::transform(port.result_uses(), &Use::value)));
    if (gives_output(port.role())) field("output", id(port.output()));
    if (has_axis(port.role())) {
      field("axis", json_integer(port.axis()));
      field("reverse", port.reverse() ? "true" : "false");
    }
    text_ += '}';
  }

  void write_tag(const Tag& tag) {
    const auto condition = [&](const Condition& one) {
      return str(R"({{"index": {}, "first": {}, "last": {}}})", id(one.index), one.first, one.last);
    };
    field("when", json_string(spell(tag)));
    field("tag", json_list(tag.terms, [&](const Tag::Term& term) { return json_list(term, condition); }));
  }

  void write_node(const Node& node, const std::string& indent) {
    text_.append(R"({"op": )") += json_string(node.op().text());
    field("name", json_string(node.name));
    field("operands", ids(node.operands()));
    field("outputs", ids(node.outputs()));
    field("attributes", json_object(node.attributes(), [&](const Attribute& one) { return json_attribute(one); }));
    if (tags_.is_conditional(node)) write_tag(tags_.of(node));
    metadata(node.metadata);
    if (!node.bodies().empty()) {
      field("ports", "");
      write_lines(node.ports(), indent, [&](const Port* port) { write_port(*port); });
      field("bodies", "");
      write_lines(node.bodies(), indent, [&](const auto& body) { write_graph(*body, indent + "  "); });
    }
    text_ += '}';
  }

  void write_graph(const Graph& graph, const std::string& indent) {
    text_.append(R"({"name": )") += json_string(graph.name);
    if (graph.owner()) field("role", json_string(graph.role()));
    metadata(graph.metadata);
    field("inputs", "");
    write_lines(graph.inputs(), indent, [&](const GraphInput& input) {
      text_ += str(R"({{"name": {}, "value": {})", json_string(input.value->name), id(input.value));
      if (input.default_value) field("default", json_tensor(*input.default_value));
      text_ += '}';
    });
    const std::vector<const Node*> nodes = view_.nodes_in(graph);
    if (!view_.is_whole()) field("hidden_nodes", std::to_string(graph.nodes().size() - nodes.size()));
    field("nodes", "");
    const std::string inner = indent + "  ";
    write_lines(nodes, indent, [&](const Node* node) { write_node(*node, inner); });
    field("outputs", "");
    write_lines(graph.outputs(), indent, [&](const GraphOutput& output) {
      text_ += str(R"({{"name": {}, "value": {})", json_string(output.name), id(output.value()));
      metadata(output.metadata);
      text_ += '}';
    });
    text_ += '}';
  }

  const View& view_;
  const PrintOptions& options_;
  Tags tags_;
  std::string text_;
  // By serial, from 1.
  std::vector<size_t> ids_;
  std::vector<const Value*> values_;
};

}  // namespace

std::string to_json(const Model& model, const View& view, const PrintOptions& options) {
  return JsonWriter(view, options).write(model);
}

}  // namespace regraft::pictures
