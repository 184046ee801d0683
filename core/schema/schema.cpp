#include "regraft/core/schema/schema.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/schema/proto.h"
#include "regraft/core/schema/registry.h"
#include "regraft/core/tables.h"

namespace regraft {
namespace {

using AttributeSchema = Schema::AttributeSchema;

Attribute example_of(onnx::AttributeProto::AttributeType type) {
  if (type == onnx::AttributeProto::TENSOR) return Tensor();
  onnx::AttributeProto blank;
  blank.set_type(type);
  return from_proto(blank);
}

Schema summarize(const onnx::OpSchema& onnx_schema) {
  Schema schema{.min_operands = static_cast<size_t>(onnx_schema.min_input()),
                .max_operands = static_cast<size_t>(onnx_schema.max_input()),
                .min_outputs = static_cast<size_t>(onnx_schema.min_output()),
                .max_outputs = static_cast<size_t>(onnx_schema.max_output())};
  for (const auto& [name, attribute] : onnx_schema.attributes()) {
    if (attribute.type == onnx::AttributeProto::GRAPH) continue;
    schema.attributes.push_back({name, example_of(attribute.type), attribute.required});
    if (attribute.default_value.has_type()) schema.defaults.set(name, from_proto(attribute.default_value));
  }
  std::ranges::sort(schema.attributes, {}, &AttributeSchema::name);
  // Every op that draws random numbers takes a seed.
  schema.is_random = onnx_schema.attributes().contains("seed");
  return schema;
}

struct Entry {
  const onnx::OpSchema* onnx_schema = nullptr;
  Schema schema;
};

const onnx::OpSchema* look_up(std::string_view op) {
  const size_t joint = op.rfind("::");
  const std::string domain(joint == std::string_view::npos ? "" : op.substr(0, joint));
  if (joint != std::string_view::npos) op.remove_prefix(joint + 2);
  const size_t suffix = op.rfind("_v");
  if (suffix == std::string_view::npos) return find_onnx_schema(domain, op);
  int version = 0;
  if (std::from_chars(op.data() + suffix + 2, op.data() + op.size(), version).ptr != op.data() + op.size())
    return nullptr;
  const auto* schema = find_onnx_schema(domain, op.substr(0, suffix), version);
  return schema && schema->since_version() == version ? schema : nullptr;
}

const Entry& entry_of(Name op) {
  static std::mutex mutex;
  static auto& entries = *new ByName<std::unique_ptr<Entry>>;  // Never destroyed, which would only take time.
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Entry>& entry = entries[op];
  if (!entry) {
    const onnx::OpSchema* found = look_up(op.text());
    entry = std::make_unique<Entry>(found, found ? summarize(*found) : Schema());
  }
  return *entry;
}

const AttributeSchema* find_attribute(const Schema& schema, Name name) {
  const auto found = std::ranges::find(schema.attributes, name, &AttributeSchema::name);
  return found == schema.attributes.end() ? nullptr : &*found;
}

std::optional<Attribute> coerced(const Attribute& value, const Attribute& example) {
  if (std::holds_alternative<int64_t>(value) && std::holds_alternative<float>(example)) {
    return static_cast<float>(std::get<int64_t>(value));
  }
  const auto* ints = std::get_if<Ints>(&value);
  if (ints && std::holds_alternative<Floats>(example)) return Floats(ints->begin(), ints->end());
  if (ints && ints->empty() && std::holds_alternative<Strings>(example)) return Strings();
  return std::nullopt;
}

std::string_view kind_of(const Attribute& attribute) {
  constexpr std::array kKinds{
      "an integer",         "a float",          "a string",          "a tensor",        "a type",
      "a list of integers", "a list of floats", "a list of strings", "an encoded value"};
  return kKinds[attribute.index()];
}

void check_count(size_t count, size_t least, size_t most, std::string_view what) {
  if (count >= least && count <= most) return;
  const size_t limit = count < least ? least : most;
  fail("it takes {}{} {}{}, not {}",
       least == most   ? ""
       : count < least ? "at least "
                       : "at most ",
       limit, what, limit == 1 ? "" : "s", count);
}

void check_attributes(const Node& node, const Schema& schema) {
  for (const auto& [name, value] : node.attributes()) {
    const AttributeSchema* expected = find_attribute(schema, name);
    if (!expected) {
      Strings known;
      for (const AttributeSchema& attribute : schema.attributes) known.push_back(attribute.name.text());
      fail("it has no attribute '{}'{}", name, suggestion(name.text(), known));
    }
    require(value.index() == expected->example.index(), "attribute '{}' must be {}, not {}", name,
            kind_of(expected->example), kind_of(value));
  }
  for (const AttributeSchema& attribute : schema.attributes) {
    require(!attribute.is_required || node.attributes().has(attribute.name.text()), "attribute '{}' is missing",
            attribute.name);
  }
}

}  // namespace

const onnx::OpSchema* find_onnx_schema(Name op) { return entry_of(op).onnx_schema; }

const Schema* find_schema(Name op) {
  const Entry& entry = entry_of(op);
  return entry.onnx_schema ? &entry.schema : nullptr;
}

std::vector<std::string> schema_names() {
  Strings names;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    names.push_back(schema.domain().empty() ? schema.Name() : schema.domain() + "::" + schema.Name());
  }
  return names;
}

Attributes with_defaults(Name op, Attributes attributes) {
  const Schema* schema = find_schema(op);
  if (!schema) return attributes;
  for (const AttributeSchema& expected : schema->attributes) {
    const std::string& name = expected.name.text();
    if (const Attribute* given = attributes.find(name)) {
      if (auto value = coerced(*given, expected.example)) attributes.set(expected.name, std::move(*value));
    } else if (const Attribute* fallback = schema->defaults.find(name)) {
      attributes.set(expected.name, *fallback);
    }
  }
  return attributes;
}

void check_against_schema(const Node& node) {
  const auto& [onnx_schema, schema] = entry_of(node.op());
  if (!onnx_schema || node.is("Loop") || node.is("If")) return;
  check_count(node.operand_count(), schema.min_operands, schema.max_operands, "operand");
  check_count(node.outputs().size(), schema.min_outputs, schema.max_outputs, "output");
  for (size_t k = 0; k < node.operand_count(); ++k) {
    const auto& formal = onnx_schema->inputs()[std::min(k, onnx_schema->inputs().size() - 1)];
    require(node.operand(k) || formal.GetOption() == onnx::OpSchema::Optional, "operand {} ({}) cannot be left out", k,
            formal.GetName());
  }
  check_attributes(node, schema);
}

}  // namespace regraft
