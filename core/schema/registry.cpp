// libonnx's own registry builds every version of every op at first use, which takes longer than optimizing a small
// model. This one calls the same factories, each when its schema is first needed.
#include "regraft/core/schema/registry.h"

#include <mutex>
#include <unordered_map>

// NOLINTBEGIN(bugprone-macro-parentheses, readability-duplicate-include, readability-identifier-naming)
namespace onnx {
#define REGRAFT_SCHEMA(domain, version, op)                       \
  class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, op); \
  template <>                                                     \
  OpSchema GetOpSchema<ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, op)>();
#include "onnx_schemas.inc"
#undef REGRAFT_SCHEMA
}  // namespace onnx

namespace regraft {
namespace {

struct Factory {
  std::string_view type;
  int version;
  onnx::OpSchema (*make)();
};

constexpr Factory kFactories[] = {
#define REGRAFT_SCHEMA(domain, version, op) \
  {#op, version, onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(domain, version, op)>},
#include "onnx_schemas.inc"
#undef REGRAFT_SCHEMA
};
// NOLINTEND(bugprone-macro-parentheses, readability-duplicate-include, readability-identifier-naming)

const onnx::OpSchema& built(const Factory& factory) {
  static std::mutex mutex;
  static auto& schemas = *new std::unordered_map<const Factory*, onnx::OpSchema>;
  const std::scoped_lock lock(mutex);
  if (const auto found = schemas.find(&factory); found != schemas.end()) return found->second;
  onnx::OpSchema& schema = schemas.emplace(&factory, factory.make()).first->second;
  schema.Finalize();
  return schema;
}

}  // namespace

// No two domains have an op of the same name.
const onnx::OpSchema* find_onnx_schema(std::string_view domain, std::string_view type, int64_t opset) {
  static const auto by_type = [] {
    std::unordered_multimap<std::string_view, const Factory*> index(std::size(kFactories));
    for (const Factory& factory : kFactories) index.emplace(factory.type, &factory);
    return index;
  }();
  const Factory* newest = nullptr;
  for (auto [entry, end] = by_type.equal_range(type); entry != end; ++entry) {
    if (entry->second->version <= opset && (!newest || entry->second->version > newest->version))
      newest = entry->second;
  }
  return newest && built(*newest).domain() == domain ? &built(*newest) : nullptr;
}

}  // namespace regraft
