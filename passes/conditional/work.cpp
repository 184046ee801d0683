#include "regraft/passes/conditional/work.h"

#include <algorithm>
#include <unordered_map>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/control_flow.h"
#include "regraft/core/op.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes::conditional {
namespace {

// What an open size, or an unknown number of trips, is taken to be.
constexpr int64_t kTypicalSize = 16;

std::optional<double> at_typical_sizes(const Dim& amount) {
  const Dim fixed = amount.substitute([](const Symbol& symbol) {
    return std::optional<Dim>(std::max(symbol.range.min, std::min(kTypicalSize, symbol.range.max)));
  });
  return fixed.constant().transform([](int64_t value) { return static_cast<double>(std::max<int64_t>(value, 0)); });
}

double typical_cost(const Node& node);

double typical_cost(const Graph& body) {
  double total = 0;
  for (const Node& node : body.nodes()) total += typical_cost(node);
  return total;
}

// Where shapes are unknown, each weight is taken to be used once for each of a typical number of rows.
double cost_by_weights(const Node& node) {
  double weights = 0;
  for (const Use* use : node.inputs()) {
    if (use->value() && use->value()->constant()) weights += static_cast<double>(use->value()->constant()->count());
  }
  return weights * kTypicalSize;
}

double typical_cost(const Node& node) {
  constexpr double kPerNode = 256;
  if (is_one_of(node, {"Constant", "Identity", "Shape", "Size"}) || only_reshapes(node)) return 0;
  // Choosing among numbers is part of the decision, not of a branch.
  if (is_choice(node) && known_count(node.output()) == 1) return 0;
  if (node.bodies().empty()) {
    const auto cost = at_typical_sizes(cost_of(node));
    return kPerNode + (cost ? *cost : cost_by_weights(node));
  }
  double once = 0;
  for (const auto& body : node.bodies()) once = std::max(once, typical_cost(*body));
  const Dim runs = node.is("If") ? Dim(1) : node.is("Loop") ? trip_count(node) : Dim::unknown();
  return kPerNode + once * at_typical_sizes(runs).value_or(kTypicalSize);
}

int depth_of_bodies(const Node& node) {
  int deepest = 0;
  for (const auto& body : node.bodies()) {
    deepest = std::max(deepest, 1);
    for (const Node& inner : body->nodes()) deepest = std::max(deepest, 1 + depth_of_bodies(inner));
  }
  return deepest;
}

size_t use_count(const Node& node) {
  size_t count = 0;
  for (const Value* output : node.outputs()) count += output->uses().size();
  return count;
}

}  // namespace

Work exclusive_work(std::span<Value* const> ends) {
  Work work;
  std::unordered_map<const Node*, size_t> other_uses;
  Values reads(ends.begin(), ends.end());
  while (!reads.empty()) {
    Node* node = reads.back() ? reads.back()->producer() : nullptr;
    reads.pop_back();
    if (!node || node->is("Constant")) continue;
    const auto [entry, is_new] = other_uses.try_emplace(node);
    if (is_new) entry->second = use_count(*node);
    if (--entry->second > 0 || !is_pure(*node) || !has_room_for_if(node->graph(), depth_of_bodies(*node))) continue;
    work.nodes.push_back(node);
    work.cost += typical_cost(*node);
    for (const Use* use : node->inputs()) reads.push_back(use->value());
  }
  std::ranges::sort(work.nodes, {}, &Node::position);
  return work;
}

// In ONNX Runtime on the CPU, an If takes one or two microseconds, as half this many multiply-adds do.
bool is_worth_an_if(const Work& first, const Work& second) {
  constexpr double kBreakEven = 1 << 16;
  return first.cost + second.cost >= kBreakEven;
}

// Protobuf limits the nesting of messages, and loading slows down with each level.
bool has_room_for_if(const Graph& graph, int depth_within) {
  constexpr int kMaxDepth = 12;
  return graph.depth() + depth_within < kMaxDepth;
}

}  // namespace regraft::passes::conditional
