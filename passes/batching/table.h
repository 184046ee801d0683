#pragma once

#include "regraft/passes/batching/steps.h"

namespace regraft::passes {

// What a trip spends on an op, which says whether it pays to move it.
enum class Work {
  Copies,      // moves or selects elements: no dearer than a port
  Computes,    // about once for each element
  Multiplies,  // far faster over all steps at once
};

// Nothing if the op cannot take a time axis.
std::optional<Work> work_of(const Node& node);

// The node's outputs over all steps. At least one operand has a time axis, and all that do run in one direction.
// Throws an Error that says why not.
std::vector<Steps> over_all_steps(const Node& node, std::span<const Steps> operands, const StepBuilder& builder);

}  // namespace regraft::passes
