#include "regraft/core/target.h"

#include <algorithm>

#include "regraft/core/forbidding.h"

namespace regraft {

Name written_op(const Node& node) {
  if (node.is("Loop")) {
    return node.port(Role::Slice) && !node.operand(0) && !node.port(Role::Condition) ? "Scan" : "Loop";
  }
  constexpr std::string_view kStandard = "ai.onnx::";
  const std::string_view op = node.op().text();
  if (op.starts_with(kStandard)) return op.substr(kStandard.size());
  return op.contains("::") ? node.op() : op.substr(0, op.rfind("_v"));
}

// A constant is data: only the writer decides whether it becomes a node.
bool is_forbidden(const Node& node, const Target& target) {
  if (target.forbidden_ops.empty() || node.is("Constant")) return false;
  return std::ranges::contains(target.forbidden_ops, written_op(node)) ||
         (!node.is("Loop") && std::ranges::contains(target.forbidden_ops, node.op()));
}

bool must_go(const Node& node, const Target& target) {
  return is_forbidden(node, target) || target.cannot_express(node);
}

Objection Target::objection(const Node& node) const {
  if (is_forbidden(node, *this)) return str("{} is forbidden", written_op(node));
  if (Objection reason = cannot_express(node)) return reason;
  return cannot_run(node);
}

}  // namespace regraft
