#include "regraft/core/dim_cases.h"

#include <algorithm>

namespace regraft {
namespace {

Dim with(const Dim& dim, const Symbol& symbol, const Dim& value) {
  return dim.substitute([&](const Symbol& other) { return other == symbol ? std::optional(value) : std::nullopt; });
}

Dim positive(Symbol symbol) {
  symbol.range.min = 1;
  return Dim(symbol);
}

bool starts_at_zero(const Symbol& symbol) { return symbol.range.min == 0 && symbol.range.max > 1; }
bool rules_out_zero(const Dim& size, const Symbol& symbol) { return with(size, symbol, 0).range().max < 0; }

}  // namespace

Dim given_sizes_exist(const Dim& dim, std::span<const Dim> sizes) {
  return dim.substitute([&](const Symbol& symbol) -> std::optional<Dim> {
    const auto rules_out = [&](const Dim& size) { return rules_out_zero(size, symbol); };
    return starts_at_zero(symbol) && std::ranges::any_of(sizes, rules_out) ? positive(symbol) : Dim(symbol);
  });
}

Dim simplified_by_cases(Dim dim, const Dim& size) {
  constexpr size_t kMaxSymbols = 3;
  const std::vector<Symbol> symbols = dim.symbol() ? std::vector<Symbol>() : dim.symbols();
  if (symbols.size() > kMaxSymbols) return dim;
  for (const Symbol& symbol : symbols) {
    if (!starts_at_zero(symbol)) continue;
    const Dim candidate = with(with(dim, symbol, positive(symbol)), symbol, Dim(symbol));
    if (candidate.is_unknown() || candidate == dim) continue;
    if (with(candidate, symbol, 0) == with(dim, symbol, 0) || rules_out_zero(size, symbol)) dim = candidate;
  }
  return dim;
}

}  // namespace regraft
