#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/assumptions.h"
#include "regraft/passes/edits.h"
#include "regraft/passes/registry.h"

namespace regraft {

// What to run. A name is that of a pass or of a single rewrite; "default" stands for all the default passes.
struct Pipeline {
  struct Stage {
    Strings names;
    // To a fixed point, or else for one sweep.
    bool repeat = true;
  };

  // Run one after another. Legalization follows the last.
  std::vector<Stage> stages{{{"default"}}};
  Strings skip;
  // Their files. Whoever runs the pipeline loads them.
  Strings plugins;
  Strings forbidden_ops;
  std::vector<Assumption> assumptions;
  PassOptions options;
  // The standard ONNX opset of the result, if not the input's.
  std::optional<int64_t> opset;
  Edits edits;
};

// Reads a pipeline's JSON. Plugins and .npy files are relative to the folder of `path`. Errors name the file and the
// entry.
Pipeline parse_pipeline(std::string_view json, const std::string& path);

}  // namespace regraft
