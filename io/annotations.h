#pragma once

#include "regraft/core/model.h"

// What files say of a model beside its computation, for the edits that have to find it or that make it untrue.
namespace regraft {

// A tensor of IR may have several names, and an input or an output also has that of its layer.
Strings other_names(const Metadata& metadata);
void forget_other_names(Metadata& metadata);

// Opens the sizes that the file declares for values that are computed from the inputs. Ranks stay.
void forget_declared_sizes(Graph& graph);

// Removes documentation and provenance. What a runtime acts on stays, and so do names.
Model without_metadata(const Model& model);

}  // namespace regraft
