#include "regraft/patterns/worklist.h"

#include <algorithm>
#include <utility>

namespace regraft {
namespace {

constexpr uint8_t kMostVainVisits = 32;

bool is_large(const Node& node) {
  constexpr size_t kLarge = 256;
  size_t size = node.inputs().size() + node.outputs().size();
  for (const auto& body : node.bodies()) size += body->nodes().size();
  return size > kLarge;
}

}  // namespace

void Worklist::push(Node& node, int depth) {
  State& state = states_[node];
  if (std::exchange(state.is_queued, true)) return;
  if (depth >= std::ssize(levels_)) levels_.resize(depth + 1);
  deepest_ = std::max(deepest_, depth);
  Level& level = levels_[depth];
  const Entry entry{node.position(), ++pushes_, &node};
  if (state.vain_visits == kMostVainVisits) {
    level.waiting.push_back(&node);
  } else if (level.in_order.empty() || entry > level.in_order.back()) {
    level.in_order.push_back(entry);
  } else {
    level.others.push(entry);
  }
}

Node* Worklist::Level::pop() {
  Node* node = nullptr;
  if (!in_order.empty() && (others.empty() || others.top() > in_order.front())) {
    node = in_order.front().node;
    in_order.pop_front();
  } else if (!others.empty()) {
    node = others.top().node;
    others.pop();
  } else if (!waiting.empty()) {
    node = waiting.front();
    waiting.pop_front();
  }
  return node;
}

Node* Worklist::pop() {
  while (deepest_ >= 0) {
    Node* node = levels_[deepest_].pop();
    if (!node) {
      --deepest_;
      continue;
    }
    states_[*node].is_queued = false;
    if (!node->is_erased()) return node;
  }
  return nullptr;
}

void Worklist::note_vain_visit(const Node& node) {
  uint8_t& count = states_[node].vain_visits;
  if (count < kMostVainVisits && is_large(node)) ++count;
}

}  // namespace regraft
