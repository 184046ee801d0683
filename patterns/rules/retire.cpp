#include <algorithm>

#include "regraft/core/op.h"
#include "regraft/patterns/rules/replacement.h"

namespace regraft::rules {
namespace {

using Nodes = std::vector<Node*>;

Dim multiply_adds(const Node& node) {
  const OpDefinition* definition = find_op(node.op());
  return definition && definition->cost ? cost_of(node) : 0;
}

bool gives_any(const Node& node, const Values& values) {
  return std::ranges::contains(values, &node, &Value::producer);
}

void add_inputs(const Node& node, Values& values) {
  for (const Use* use : node.inputs()) {
    if (use->value()) values.push_back(use->value());
  }
}

// Each graph must end with as many nodes of an impure op as it had, unless the rule does away with them all.
const Node* upset_impure_node(const Nodes& before, const Nodes& after) {
  for (const Node* node : before) {
    const auto is_same_op = [&](const Node* other) { return other->op() == node->op(); };
    const auto is_peer = [&](const Node* other) { return is_same_op(other) && &other->graph() == &node->graph(); };
    const bool is_kept = std::ranges::count_if(before, is_same_op) == std::ranges::count_if(after, is_same_op) &&
                         std::ranges::count_if(before, is_peer) == std::ranges::count_if(after, is_peer);
    if (!is_kept && std::ranges::any_of(after, is_same_op)) return node;
  }
  return nullptr;
}

Nodes impure_among(Nodes nodes) {
  std::erase_if(nodes, [](const Node* node) { return node->is_erased() || is_pure(*node); });
  return nodes;
}

struct Retired {
  size_t count = 0;
  Dim multiply_adds;
  // Those that the rule has no more need of, but that stay for other users.
  Nodes shared;
};

Retired erase_unused(Nodes matched, const Edit& edit, Patch& patch) {
  std::ranges::sort(matched, std::greater(),
                    [](const Node* node) { return std::pair(node->graph().depth(), node->position()); });
  Retired retired;
  Values needed = edit.read;
  Values released = edit.replaced;
  for (Node* node : matched) {
    if (gives_any(*node, needed)) add_inputs(*node, needed);
    if (gives_any(*node, needed) || !gives_any(*node, released) || node->is("Constant")) continue;
    // The rule vouches for the ops that it names, but not for whatever else a body holds.
    if (node->is_used() || (!node->bodies().empty() && effect_of(*node) == Effect::Unknown)) {
      retired.shared.push_back(node);
      continue;
    }
    ++retired.count;
    retired.multiply_adds = retired.multiply_adds + multiply_adds(*node);
    add_inputs(*node, released);
    patch.erase(*node);
  }
  return retired;
}

}  // namespace

Outcome retire_matched_nodes(const Match& match, const Edit& edit, Patch& patch) {
  const Nodes matched = match.nodes();
  const Nodes impure_before = impure_among(matched);
  const Retired retired = erase_unused(matched, edit, patch);

  Nodes impure_after = impure_among(edit.made);
  const Nodes impure_shared = impure_among(retired.shared);
  if (!impure_after.empty() && !impure_shared.empty()) {
    return declined(str("{} is impure and has other users", describe(*impure_shared[0])));
  }
  impure_after.append_range(impure_among(impure_before));
  if (const Node* node = upset_impure_node(impure_before, impure_after)) {
    return declined(str("{} is impure, and would be duplicated, merged or moved", describe(*node)));
  }

  if (retired.shared.empty()) return applied();
  Dim added;
  for (const Node* node : edit.made) added = added + multiply_adds(*node);
  if (edit.made.size() <= retired.count && (added == 0 || provably_less_equal(added, retired.multiply_adds))) {
    return applied();
  }
  return declined(str("{} has other users, so its work would be done twice", describe(*retired.shared[0])));
}

}  // namespace regraft::rules
