#include "regraft/io/onnx/opsets.h"

#include <list>
#include <mutex>

#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>

#include "regraft/core/schema/proto.h"
#include "regraft/core/schema/registry.h"
#include "regraft/core/tables.h"

namespace regraft::onnx_io {
namespace {

std::vector<OpVersion::Parameter> summarize(const std::vector<onnx::OpSchema::FormalParameter>& formals) {
  std::vector<OpVersion::Parameter> parameters;
  for (const auto& formal : formals) {
    auto& parameter = parameters.emplace_back(formal.GetOption() == onnx::OpSchema::Optional);
    if (formal.GetIsHomogeneous()) parameter.type_name = formal.GetTypeStr();
    for (const std::string* type : formal.GetTypes()) {
      parameter.allowed_types.push_back(*type);
      constexpr std::string_view kTensor = "tensor(";
      if (!type->starts_with(kTensor)) continue;
      const std::string element = type->substr(kTensor.size(), type->size() - kTensor.size() - 1);
      parameter.allowed_elements |= uint64_t{1} << onnx::PrimitiveTypeNameMap::Lookup(element);
    }
  }
  return parameters;
}

OpVersion summarize(const onnx::OpSchema& schema) {
  OpVersion version{.since = schema.since_version(),
                    .is_newest = &schema == find_onnx_schema(schema.domain(), schema.Name()),
                    .is_deprecated = schema.Deprecated(),
                    .min_operands = static_cast<size_t>(schema.min_input()),
                    .max_operands = static_cast<size_t>(schema.max_input()),
                    .operands = summarize(schema.inputs()),
                    .outputs = summarize(schema.outputs())};
  for (const auto& [name, attribute] : schema.attributes()) {
    version.attributes.emplace_back(name);
    if (attribute.required && attribute.type != onnx::AttributeProto::GRAPH) {
      version.required_attributes.emplace_back(name);
    }
    if (attribute.default_value.has_type()) version.defaults.set(name, from_proto(attribute.default_value));
  }
  std::ranges::sort(version.required_attributes);
  return version;
}

// The type as schemas spell it, up to the first part that is unknown.
std::string known_prefix(const Type& type) {
  switch (type.kind) {
    case Type::Kind::Unknown: return "";
    case Type::Kind::Sequence: return "seq(" + known_prefix(*type.item);
    case Type::Kind::Optional: return "optional(" + known_prefix(*type.item);
    case Type::Kind::Map: return "map(";
    case Type::Kind::SparseTensor: return "";
    case Type::Kind::Tensor: break;
  }
  if (!is_known(type.element)) return "tensor(";
  return "tensor(" + onnx::PrimitiveTypeNameMap::ToString(static_cast<int32_t>(type.element)) + ")";
}

}  // namespace

bool OpVersion::Parameter::admits(const Type& type) const {
  if (type.is_tensor() && is_known(type.element)) return (allowed_elements >> static_cast<int>(type.element) & 1) != 0;
  const std::string known = known_prefix(type);
  return std::ranges::any_of(allowed_types, [&](std::string_view allowed) { return allowed.starts_with(known); });
}

const OpVersion* find_version(const std::string& domain, const std::string& type, int64_t opset) {
  struct Entry {
    std::string domain;
    int64_t opset = 0;
    std::optional<OpVersion> version;
  };
  static std::mutex mutex;
  static auto& by_type = *new FlatMap<std::string, std::list<Entry>>;  // Never destroyed, which would only take time.
  const std::scoped_lock lock(mutex);
  std::list<Entry>& entries = by_type[type];
  auto found =
      std::ranges::find_if(entries, [&](const Entry& entry) { return entry.opset == opset && entry.domain == domain; });
  if (found == entries.end()) {
    const auto* schema = newest_opset(domain) > 0 && opset > 0 ? find_onnx_schema(domain, type, opset) : nullptr;
    found = entries.insert(found, {domain, opset, schema ? std::optional(summarize(*schema)) : std::nullopt});
  }
  return found->version ? &*found->version : nullptr;
}

int64_t newest_opset(const std::string& domain) {
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto found = ranges.find(domain);
  return found == ranges.end() ? 0 : found->second.second;
}

int64_t first_ir_version_with(ElementType type) {
  using enum ElementType;
  if (type >= U2) return 13;
  if (type >= F8E8M0) return 12;
  if (type >= F4E2M1) return 11;
  if (type >= U4) return 10;
  return type >= F8E4M3FN ? 9 : 3;
}

int64_t first_ir_version_with_opset(int64_t opset) {
  constexpr std::pair<int64_t, int64_t> kFirst[] = {{28, 14}, {25, 13}, {24, 12}, {23, 11}, {21, 10},
                                                    {19, 9},  {15, 8},  {12, 7},  {11, 6},  {10, 5}};
  for (const auto& [first_opset, ir_version] : kFirst) {
    if (opset >= first_opset) return ir_version;
  }
  return 4;
}

}  // namespace regraft::onnx_io
