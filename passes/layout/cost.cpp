#include "regraft/passes/layout/cost.h"

#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"

namespace regraft::passes {
namespace {

double typical(const Dim& size) {
  static constexpr int64_t kTypical = 64;
  if (const auto fixed = size.constant()) return static_cast<double>(*fixed);
  const auto guess = [](const Symbol& symbol) { return Dim(std::clamp(kTypical, symbol.range.min, symbol.range.max)); };
  const Dim guessed = size.is_unknown() ? size : size.symbol() ? guess(*size.symbol()) : size.substitute(guess);
  return static_cast<double>(std::max<int64_t>(guessed.constant().value_or(kTypical), 1));
}

// Runtimes give a product the strides of a transposed matrix.
bool is_free(const Node& transpose) {
  const Ints perm = *permutation_of(transpose);
  const int64_t last = std::ssize(perm) - 1;
  return perm == moving_axis(perm.size(), last, last - 1) &&
         std::ranges::all_of(transpose.output()->uses(),
                             [](const Use& use) { return use.user() && use.user()->is("MatMul"); });
}

}  // namespace

int64_t typical_traffic(const Value& value) {
  double count = 1;
  for (const Dim& size : *value.shape()) count *= typical(size);
  for (const Node* owner = value.graph().owner(); owner; owner = owner->graph().owner()) {
    if (owner->is("Loop")) count *= typical(trip_bound(*owner));
  }
  // Sums of these must not overflow.
  return static_cast<int64_t>(std::min(count, 0x1p44));
}

Cost cost_of(std::span<Node* const> chain, int64_t traffic) {
  const auto is_dear = [](const Node* view) { return moves_data(*view) && !is_free(*view); };
  return {std::ssize(chain), traffic * std::ranges::count_if(chain, is_dear)};
}

Cost cost_of(const Route& route, int64_t traffic) { return {route.length(), route.moves_data ? traffic : 0}; }

}  // namespace regraft::passes
