#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "regraft/core/graph.h"
#include "regraft/passes/edits.h"

// The names in an edit, resolved against a model. Every fault is a UsageError.
namespace regraft::edits {

// A name as the user gave it, and what it is set to.
using Assignment = std::pair<std::string, std::string>;

// The names that a flag takes. Where a text can be split in several ways, the longest name wins.
struct Vocabulary {
  // For messages: "input", "value".
  std::string noun;
  Strings names;

  // Without repeats.
  Strings split_lists(std::string_view flag, const Strings& lists) const;
  // One for each name. `form` shows the syntax, and its separator is the first of ':' and '=' in it.
  std::vector<Assignment> split_settings(std::string_view flag, std::string_view form, const Settings& settings) const;
};

// Values by name. The first to claim a name has it.
class ValueIndex {
 public:
  explicit ValueIndex(std::string noun) : vocabulary_{std::move(noun)} {}
  // Inputs and outputs, then other values, those of bodies, and last the nodes that have one output.
  static ValueIndex of(const Graph& graph);

  void add(const std::string& name, Value* value);
  // Under all the names that its file gives it.
  void add(Value* value);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  Value* at(const std::string& name) const { return values_.at(name); }

 private:
  void add_values(const Graph& graph);

  Vocabulary vocabulary_;
  std::unordered_map<std::string, Value*> values_;
};

}  // namespace regraft::edits
