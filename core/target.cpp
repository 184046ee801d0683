#include "regraft/core/target.h"

#include <algorithm>

namespace regraft {

Objection Target::objection(const Node& node) const {
  if (std::ranges::contains(forbidden_ops, node.op())) return str("{} is forbidden", node.op());
  if (Objection reason = cannot_express(node)) return reason;
  return cannot_run(node);
}

}  // namespace regraft
