#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "regraft/patterns/pattern.h"

// Checks on one binding, and the words for those that fail.
namespace regraft {

// A message shows the elements of a tensor that has at most this many.
inline constexpr int64_t kElementsShown = 8;

bool same_binding(const Binding& a, const Binding& b);
// The description of what the variable demands and the binding lacks, or null.
const std::string* unmet_demand(const Variable& variable, const Binding& found);
// Null unless it holds a value or a run of them.
Value* first_value(const Binding& binding);

// A part of a node: "operand 1", "attribute alpha", "the input of slice".
struct Place {
  const Node& node;
  std::string_view part;
  std::optional<size_t> index;
  std::string_view name;
};

// "Add 'y' in Loop 'h'"
std::string locate(const Node& node);
std::string show(const Binding& binding);
std::string show(const Attributes::Entry& attribute);
// "Relu or Tanh"
std::string show_ops(const NodePattern& pattern);

std::string explain_clash(const Place& place, const Variable& variable, const Binding& earlier, const Binding& found);
std::string explain_demand(const Place& place, std::string_view wanted, const Binding& found);
std::string explain_op(const Place& place, const NodePattern& wanted, const Node* found);

}  // namespace regraft
