#pragma once

#include <optional>
#include <string>
#include <vector>

#include "regraft/core/graph.h"
#include "regraft/io/onnx/opsets.h"

// The differences between opsets. They are removed on reading and restored on writing.
namespace regraft::onnx_io {

// A value, a constant that is yet to be made, or neither.
struct Operand {
  Value* value = nullptr;
  std::optional<Tensor> made;

  explicit operator bool() const { return value || made; }
  const Tensor* constant() const { return made ? &*made : value ? value->constant() : nullptr; }
};

// A node as a file spells it.
struct Spelling {
  std::string domain;
  std::string type;
  std::vector<Operand> operands;
  Attributes attributes;
  size_t output_count = 1;
  // See key::kAsRead.
  bool is_as_read = false;

  // Null if it is left out, or beyond the last.
  const Operand* operand(size_t index) const {
    return index < operands.size() && operands[index] ? &operands[index] : nullptr;
  }
  // Of the first operand.
  const Type& data_type() const;
  void set_operand(size_t index, Tensor tensor);
  void drop_operand(size_t index);
};

// The definition in force, or null if regraft does not vouch for the op in this opset.
const OpVersion* vouched_version(const std::string& domain, const std::string& type, int64_t opset);

// Respells the node as in the newest opset, and returns its op. Nothing, with the node unchanged, if it must stay
// opaque. Throws an Error if it is malformed. The operands must have their facts.
std::optional<Name> to_canonical(Spelling& node, const OpVersion& version, int64_t opset);

// The domain and type alone.
Spelling name_in_file(const Node& node);

struct Spelt {
  Spelling node;
  // Null for an opaque node.
  const OpVersion* version = nullptr;
};
// Throws an Error that says why the opsets cannot hold the node. A Loop or an If gets only its name.
Spelt from_canonical(const Node& node, const Opsets& opsets);

}  // namespace regraft::onnx_io
