#pragma once

#include <optional>
#include <string>

#include "regraft/core/evaluate.h"
#include "regraft/core/model.h"
#include "regraft/io/pictures/around.h"

namespace regraft {

enum class DumpFormat { Text, Json, Dot, Mermaid };

// "text", "json", "dot" or "mermaid". Throws a UsageError that lists them.
DumpFormat dump_format_named(const std::string& name);
// "eager", "lazy" or "both". Throws a UsageError that lists them.
std::vector<Order> schedules_named(const std::string& name);

struct DumpOptions {
  // By default text, or what a file's extension names.
  std::optional<DumpFormat> format;
  bool types = true;
  // Otherwise only small constants show their elements, and no weight is read.
  bool constants = false;
  bool metadata = false;
  // Names of nodes or values. With none, the whole graph is shown.
  Strings around;
  pictures::Reach reach;
  // These are printed, as text, in place of the graph.
  std::vector<Order> schedules;
};

std::string dump_model(const Model& model, const DumpOptions& options = {});
// Whole or not at all, and never over the model at `source` or its weights. Returns what it wrote.
std::string write_dump(const Model& model, const std::string& path, DumpOptions options = {},
                       const std::string& source = {});

}  // namespace regraft
