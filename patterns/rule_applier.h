#pragma once

#include <functional>

#include "regraft/patterns/rules.h"

namespace regraft {

// Stands for a rule's `replace` part. If it declines, the patch is rolled back and the next match is tried.
using Replace = std::function<Outcome(const Match& match, Patch& patch)>;

Rewrite to_rewrite_with(const Rule& rule, Replace replace);

}  // namespace regraft
