#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "regraft/core/data.h"
#include "regraft/core/model.h"
#include "regraft/passes/edits.h"

// What a user says of the inputs that a model is to run on.
namespace regraft {

struct FeedOptions {
  // Each is a tensor file, a folder of input_N.pb files, NAME=FILE, or NAME=VALUE as --input-value takes it. A value
  // that has no name goes to the first input that has neither a value nor a default.
  Strings sources;
  // Those already in memory, by name.
  std::map<std::string, Data> values;
  // As the edits of these names.
  Settings input_shapes;
  Settings dims;
  // For the inputs that are made up.
  uint64_t seed = 0;

  bool gives_values() const { return !sources.empty() || !values.empty(); }
};

struct Feed {
  // By the inputs' names, each of its input's type. The others are to be made up.
  std::map<std::string, Data> given;
  uint64_t seed = 0;
};

// The model with its inputs declared as `input_shapes` and `dims` say.
Model with_fed_sizes(Model model, const FeedOptions& options);

// The shapes that give a graph's open axes the sizes and names that they have in `other`, as when IR has lost the
// names. Nothing unless each input that needs a value has a namesake of its rank there.
std::optional<Settings> input_shapes_like(const Graph& graph, const Graph& other);

// Numbers are converted to the input's type where it holds them. A wrong name or a malformed value is a UsageError, and
// a bad file, or one that does not fit its input, an Error.
Feed read_feed(const Graph& graph, const FeedOptions& options);

}  // namespace regraft
