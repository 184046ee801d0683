#include "regraft/io/onnx/spelling.h"

#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/schema/schema.h"
#include "regraft/io/onnx/differences.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::onnx_io {
namespace {

std::span<const Difference> differences_of(const Spelling& node) {
  return node.domain.empty() ? onnx_io::differences_of(node.type) : std::span<const Difference>();
}

bool has_attribute(const OpVersion& version, Name name) { return std::ranges::contains(version.attributes, name); }

void trim_operands(Spelling& node, const OpVersion& version) {
  while (node.operands.size() > version.min_operands && !node.operands.back()) node.operands.pop_back();
}

// A bound that was a float attribute becomes a constant of the data's type.
bool lacks_type_for_bounds(const Spelling& node, int64_t opset) {
  return opset < 11 && (node.type == "Clip" || node.type == "Pad") && !is_float(node.data_type().element);
}

bool stays_opaque(const Spelling& node, const OpVersion& version, int64_t opset) {
  const auto is_foreign = [&](const Attributes::Entry& attribute) {
    return !has_attribute(version, attribute.first) || std::holds_alternative<Encoded>(attribute.second);
  };
  return std::ranges::any_of(node.attributes, is_foreign) ||
         (node.domain.empty() && (lacks_type_for_bounds(node, opset) || !keeps_its_meaning(node, opset)));
}

void check_operands(const Spelling& node, const OpVersion& version) {
  require(node.operands.size() <= version.max_operands, "it takes at most {} operand{}, not {}", version.max_operands,
          version.max_operands == 1 ? "" : "s", node.operands.size());
}

std::string qualified(const Spelling& node) { return node.domain.empty() ? node.type : node.domain + "::" + node.type; }

// Removes "_vN" from the type, and returns N.
std::optional<int64_t> take_version_suffix(Spelling& node) {
  const size_t suffix = node.type.rfind("_v");
  if (suffix == std::string::npos) return std::nullopt;
  const int64_t since = std::stoll(node.type.substr(suffix + 2));
  node.type.resize(suffix);
  return since;
}

// Along the last axis, flattening to a matrix makes no difference.
bool adapt_to_old_meaning(Spelling& node) {
  if (!node.type.ends_with("max")) return false;
  const auto rank = node.data_type().rank();
  const int64_t axis = node.attributes.get<int64_t>("axis");
  if (rank && axis == -1) node.attributes.set("axis", static_cast<int64_t>(*rank) - 1);
  return axis == -1 || (rank && std::cmp_equal(axis + 1, *rank));
}

void drop_defaults(Spelling& node, const OpVersion& version, const Schema& canonical) {
  Attributes kept;
  for (const auto& [name, value] : node.attributes) {
    const bool exists = has_attribute(version, name);
    const Attribute* implied = (exists ? version.defaults : canonical.defaults).find(name.text());
    if (implied && identical(*implied, value)) continue;
    require(exists, "it has no attribute '{}'", name);
    kept.set(name, value);
  }
  node.attributes = std::move(kept);
}

void respell(Spelling& node, const OpVersion& version, int64_t opset, const Schema& canonical) {
  if (node.domain.empty()) {
    require(!has_old_meaning(node, version) || adapt_to_old_meaning(node), "it has another meaning");
  } else {
    require(version.is_newest, "it has another meaning");
  }
  for (const Difference& difference : differences_of(node) | std::views::reverse) {
    if (opset < difference.before && difference.write) difference.write(node);
  }
  if (node.type == "Split" && opset >= 18 && !node.operand(1)) {
    node.attributes.set("num_outputs", static_cast<int64_t>(node.output_count));
  }
  drop_defaults(node, version, canonical);
}

}  // namespace

const Type& Spelling::data_type() const {
  static const Type unknown;
  return operand(0) && operands[0].value ? operands[0].value->type() : unknown;
}

void Spelling::set_operand(size_t index, Tensor tensor) {
  operands.resize(std::max(operands.size(), index + 1));
  operands[index] = {.made = std::move(tensor)};
}

void Spelling::drop_operand(size_t index) { operands[index] = {}; }

const OpVersion* vouched_version(const std::string& domain, const std::string& type, int64_t opset) {
  if (opset > std::max(newest_opset(domain), domain.empty() ? kNewestCompared : 0)) return nullptr;
  const OpVersion* version = find_version(domain, type, opset);
  if (!version || !domain.empty()) return version;
  if (opset < kOldestOpset && version->since != find_version(domain, type, kOldestOpset)->since) return nullptr;
  // The first Scan had a batch axis.
  return type == "Scan" && version->since < 9 ? nullptr : version;
}

std::optional<Name> to_canonical(Spelling& node, const OpVersion& version, int64_t opset) {
  if (stays_opaque(node, version, opset)) return std::nullopt;
  trim_operands(node, version);
  check_operands(node, version);
  for (const Name name : version.required_attributes) {
    require(node.attributes.has(name.text()), "attribute '{}' is missing", name);
  }
  for (const auto& [name, value] : version.defaults) {
    if (!node.attributes.has(name.text())) node.attributes.set(name, value);
  }
  if (has_old_meaning(node, version)) return Name(str("{}_v{}", qualified(node), version.since));
  for (const Difference& difference : differences_of(node)) {
    if (opset < difference.before && difference.read) difference.read(node);
  }
  const Name op = qualified(node);
  if (!version.is_newest) {
    for (const auto& [name, value] : find_schema(op)->defaults) {
      if (!node.attributes.has(name.text())) node.attributes.set(name, value);
    }
  }
  return op;
}

Spelling name_in_file(const Node& node) {
  const std::string& op = node.op().text();
  if (op == kHashOp) return {std::string(kOwnDomain), op};
  const size_t joint = op.find("::");
  if (joint == std::string::npos) return {.type = node.is("Loop") && node.port(Role::Slice) ? "Scan" : op};
  Spelling name{op.starts_with(kOpaquePrefix) ? "" : op.substr(0, joint), op.substr(joint + 2)};
  if (const std::string* domain = find_metadata(node.metadata, key::kDomain)) name.domain = *domain;
  return name;
}

Spelt from_canonical(const Node& node, const Opsets& opsets) {
  Spelling spelling = name_in_file(node);
  spelling.operands.reserve(node.operand_count());
  for (size_t k = 0; k < node.operand_count(); ++k) spelling.operands.push_back({node.operand(k)});
  spelling.attributes = node.attributes();
  spelling.output_count = node.outputs().size();
  spelling.is_as_read = has(node.metadata, key::kAsRead);
  const Schema* canonical = find_schema(node.op());
  if (!canonical) {
    require(node.op().text().contains("::") || node.is(kHashOp), "ONNX has no such op");
    return {std::move(spelling)};
  }
  const auto since = take_version_suffix(spelling);
  const auto import = opsets.find(spelling.domain);
  const int64_t opset = import == opsets.end() ? newest_opset(spelling.domain) : import->second;
  const OpVersion* version = vouched_version(spelling.domain, spelling.type, opset);
  require(version && (!since || since == version->since), "opset {} has no such op", opset);
  if (node.is("Loop") || node.is("If")) return {std::move(spelling), version};
  try {
    since ? drop_defaults(spelling, *version, *canonical) : respell(spelling, *version, opset, *canonical);
    while (!spelling.operands.empty() && !spelling.operands.back()) spelling.operands.pop_back();
    check_operands(spelling, *version);
  } catch (const Error& error) {
    fail("in opset {}, {}", opset, error.what());
  }
  return {std::move(spelling), version};
}

}  // namespace regraft::onnx_io
