#include "regraft/patterns/trial.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/patterns/bindings.h"

namespace regraft {

MatchReport report_trials(const Rewrite& rewrite, const Graph& graph) {
  std::vector<Node*> roots;
  for_each_node(graph, [&](Node& node) {
    if (rewrite.roots.empty() || std::ranges::contains(rewrite.roots, node.op())) roots.push_back(&node);
  });
  MatchReport report;
  const Target anything;
  for (Node* root : roots) {
    const std::string place = locate(*root);
    Patch patch(*root, anything);
    Outcome outcome;
    try {
      outcome = rewrite.apply(*root, patch);
    } catch (const Error& error) {
      outcome = declined(std::string(error.what()));
    }
    if (outcome.is_applied() && !patch.empty()) report.matches.push_back(place);
    if (report.nearest_miss.empty() && !outcome.reason().empty()) {
      report.nearest_miss = str("{}: {}", place, outcome.reason());
    }
  }
  if (!report.matches.empty()) {
    report.nearest_miss.clear();
  } else if (report.nearest_miss.empty()) {
    report.nearest_miss =
        roots.empty() ? str("the model has no {}", rewrite.roots.empty() ? "nodes" : join(rewrite.roots, " or "))
                      : "it declined everywhere, and gave no reason";
  }
  return report;
}

}  // namespace regraft
