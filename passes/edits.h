#pragma once

#include <optional>
#include <string>
#include <vector>

#include "regraft/core/attributes.h"

namespace regraft {

// A name and what it is set to. Without `name`, `text` is a flag's whole argument, such as "a=1,b=2". Names may hold
// any character, so only the model can tell where they end.
struct Setting {
  std::optional<std::string> name;
  std::string text;
};
using Settings = std::vector<Setting>;

// The changes to a model that are made only on request. docs/edits.md gives their order. Of two settings for one name,
// the later counts. An item of a list of names may itself be several, with commas between them.
struct Edits {
  Settings input_shapes;
  Settings dims;
  Settings input_values;
  bool freeze_defaults = false;
  Strings inputs;
  Strings outputs;
  Strings kept;
  Settings renames;
  bool fp16 = false;
  bool strip_metadata = false;

  bool cuts() const { return !inputs.empty() || !outputs.empty(); }
  // Whether the outputs' shapes may change.
  bool sets_inputs() const {
    return !input_shapes.empty() || !dims.empty() || !input_values.empty() || freeze_defaults;
  }
  bool names_values() const { return !kept.empty() || !renames.empty(); }
  bool empty() const { return !cuts() && !sets_inputs() && !names_values() && !fp16 && !strip_metadata; }
};

}  // namespace regraft
