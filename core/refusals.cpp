#include "regraft/core/refusals.h"

#include <map>

#include "regraft/core/forbidding.h"

namespace regraft {

std::string list_refusals(const Graph& graph, const std::function<Objection(const Node&)>& objection) {
  struct Refusal {
    int count = 0;
    std::string example;
  };
  std::map<Name, Refusal> refusals;
  for_each_node(graph, [&](const Node& node) {
    const Objection reason = objection(node);
    if (!reason) return;
    Refusal& refusal = refusals[written_op(node)];
    if (refusal.count++ == 0) refusal.example = describe(node) + ": " + *reason;
  });
  return join(refusals, "", [](const auto& refusal) {
    return str("\n  {} x {}, such as {}", refusal.second.count, refusal.first, refusal.second.example);
  });
}

}  // namespace regraft
