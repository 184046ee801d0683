#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "regraft/core/graph.h"

// What libonnx knows of ops, without its headers.
//
// A node is always spelt as in the newest opset. An op whose meaning changed keeps the old one under a name that
// ends in the version that introduced it, such as Softmax_v11. An op of another domain is "ai.onnx.ml::Scaler".
// "ai.onnx::Op" is an op of the standard domain that regraft does not vouch for, and has no schema.
namespace regraft {

struct Schema {
  struct AttributeSchema {
    Name name;
    // Holds a value of the right type, even where there is no default.
    Attribute example;
    bool is_required = false;
  };

  size_t min_operands = 0;
  size_t max_operands = 0;
  size_t min_outputs = 0;
  size_t max_outputs = 0;
  std::vector<AttributeSchema> attributes;
  Attributes defaults;
  bool is_random = false;
};

// Null for an op that has none.
const Schema* find_schema(Name op);
// For suggestions.
std::vector<std::string> schema_names();

// With the defaults of those that are absent, and with an integer turned into a float, or a list into another kind,
// where the schema wants that. An op with no schema keeps them as they are.
Attributes with_defaults(Name op, Attributes attributes);

// Checks the numbers of operands and outputs, that no required operand is left out, and the attributes' names and
// types. Throws an Error that says what is wrong, without naming the node. Loop, If and ops with no schema pass.
void check_against_schema(const Node& node);

// ONNX's own inference, as an OpDefinition::infer. Symbolic dimensions survive it.
void infer_by_schema(const Node& node, std::span<Facts> outputs);

}  // namespace regraft
