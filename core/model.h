#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "regraft/core/graph.h"

namespace regraft {

struct Model {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  // By domain; the standard one is "". Nodes do not depend on these: they tell a writer which spelling to restore.
  std::map<std::string, int64_t> opsets;
  Metadata metadata;
};

}  // namespace regraft
