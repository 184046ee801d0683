#pragma once

#include "regraft/core/graph.h"

// How facts cross a port.
namespace regraft {

// Inward. For a carry, only what needs no look at the body.
Facts parameter_facts(const Port& port);
// Outward, from bodies that have been inferred.
Facts output_facts(const Port& port);

}  // namespace regraft
