#pragma once

#include <optional>

#include "regraft/core/graph.h"

namespace regraft::passes {

// The bytes of a tensor value, if its type gives them.
std::optional<size_t> stored_bytes(const Value& value);

// Whether the node may be replaced by its results once its inputs are known.
bool is_foldable_op(const Node& node);

// The bytes by which one fold may grow the model that `graph` is part of, when the user has not said. It depends only
// on the graph as it stands, so a second run on the result sets no higher limit than the first ended with.
size_t default_fold_limit(const Graph& graph);

}  // namespace regraft::passes
