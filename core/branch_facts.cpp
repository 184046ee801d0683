#include "regraft/core/branch_facts.h"

#include <algorithm>

#include "regraft/core/ops/operands.h"

namespace regraft {

BranchFacts::BranchFacts(const Node& branch, size_t body) {
  constexpr int kMaxDepth = 6;
  if (branch.operand(0)) learn(*branch.operand(0), body == 0, kMaxDepth);
}

void BranchFacts::learn(const Value& condition, bool holds, int depth) {
  if (known_count(&condition) != 1 || condition.element_type() != ElementType::Bool || depth == 0) return;
  learn_equal(known_dim(&condition), holds);
  const Node* node = condition.producer();
  if (!node) {
    const Port* port = condition.port();
    if (port && port->role() == Role::Invariant && port->input()) learn(*port->input(), holds, depth - 1);
  } else if (node->is("Equal") && holds) {
    learn_equal(known_dim(node->operand(0)), known_dim(node->operand(1)));
  } else if (node->is("Not") || node->is(holds ? "And" : "Or") || node->is("Cast") || node->is("Identity") ||
             node->is("Squeeze") || node->is("Unsqueeze") || node->is("Reshape")) {
    for (const Value* operand : node->operands()) {
      if (operand) learn(*operand, holds != node->is("Not"), depth - 1);
    }
  }
}

void BranchFacts::learn_equal(const Dim& a, const Dim& b) {
  const std::vector<Symbol> symbols = (a - b).symbols();
  if (symbols.size() != 1) return;
  const Symbol& symbol = symbols[0];
  auto value = (Dim(symbol) - (a - b)).constant();
  if (!value) value = (Dim(symbol) + (a - b)).constant();
  // A test for an empty size guards an op that the runtime does not survive, and is best left as it is.
  if (value && symbol.range.contains(*value) && (*value != 0 || !symbol.is_size()))
    values_.emplace_back(symbol, *value);
}

Dim BranchFacts::refine(const Dim& dim) const {
  if (values_.empty() || dim.constant()) return dim;
  return dim.substitute([&](const Symbol& symbol) {
    const auto found = std::ranges::find(values_, symbol, &std::pair<Symbol, int64_t>::first);
    return found == values_.end() ? std::nullopt : std::optional<Dim>(found->second);
  });
}

Facts BranchFacts::refine(Facts facts) const {
  for (auto* dims : {&facts.type.shape, &facts.contents}) {
    if (!*dims) continue;
    for (Dim& dim : **dims) dim = refine(dim);
  }
  return facts;
}

Facts BranchFacts::generalize(Facts own, const Facts& other) const {
  const auto adopt = [&](std::optional<Shape>& ours, const std::optional<Shape>& theirs) {
    for (size_t k = 0; ours && theirs && ours->size() == theirs->size() && k < ours->size(); ++k) {
      if (refine((*theirs)[k]) == (*ours)[k]) (*ours)[k] = (*theirs)[k];
    }
  };
  adopt(own.type.shape, other.type.shape);
  adopt(own.contents, other.contents);
  return own;
}

}  // namespace regraft
