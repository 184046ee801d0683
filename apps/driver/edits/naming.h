#pragma once

#include "regraft/core/model.h"
#include "regraft/passes/edits.h"

// --rename and --keep.
namespace regraft::edits {

// Renames all at once, so that names may be swapped. A kept or renamed inner value is pinned under its name, and put
// behind a barrier that no rewrite sees through. Throws a UsageError for a wrong name, or one that is taken.
Model with_names(Model&& model, const Edits& edits);

// Once the passes have run. The pins stay, for the writer.
void remove_barriers(Graph& graph);

}  // namespace regraft::edits
