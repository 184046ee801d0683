#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/attributes.h"

// What libonnx knows of each version of an op, without its headers.
namespace regraft::onnx_io {

using Opsets = std::map<std::string, int64_t>;

inline std::string standard_as_empty(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

// An op as one opset defines it.
struct OpVersion {
  struct Parameter {
    bool is_optional = false;
    // Parameters of one name have one type. Empty for a list of values of any types.
    std::string type_name;
    // Spelt as in ONNX: "tensor(float)".
    std::vector<std::string_view> allowed_types;
    // The same for tensors: a bit for each element type.
    uint64_t allowed_elements = 0;

    // True unless the type is known not to be allowed.
    bool admits(const Type& type) const;
  };

  // The opset that brought this definition.
  int64_t since = 0;
  bool is_newest = false;
  bool is_deprecated = false;
  size_t min_operands = 0;
  size_t max_operands = 0;
  std::vector<Parameter> operands;
  std::vector<Parameter> outputs;
  std::vector<Name> attributes;
  std::vector<Name> required_attributes;
  Attributes defaults;

  // The last one stands for all that follow it.
  const Parameter& operand(size_t index) const { return operands[std::min(index, operands.size() - 1)]; }
  const Parameter& output(size_t index) const { return outputs[std::min(index, outputs.size() - 1)]; }
};

// Null if libonnx has none. Beyond its newest opset, this is the newest definition.
const OpVersion* find_version(const std::string& domain, const std::string& type, int64_t opset);
// Zero for a domain that libonnx does not know.
int64_t newest_opset(const std::string& domain);

int64_t first_ir_version_with(ElementType type);
int64_t first_ir_version_with_opset(int64_t opset);
inline constexpr int64_t kFirstIrVersionWithFunctions = 8;

}  // namespace regraft::onnx_io
