#pragma once

#include "regraft/core/model.h"

namespace regraft::stats {

// A copy with the same nodes, whose facts say more than a rewrite may rely on: no open size of an input is 0, and the
// small values that folding would compute are known. An exporter's shape arithmetic then gives plain sizes.
Model with_sharper_facts(const Model& model);

}  // namespace regraft::stats
