// Sums and products in canonical form, with their bounds.
#include "regraft/core/dim.h"

#include <algorithm>
#include <array>

#include "regraft/core/dim_algebra.h"
#include "regraft/core/hash.h"

namespace regraft {
namespace {

constexpr Interval kAll;
// Counted in symbols. Larger expressions cost more than they ever prove.
constexpr int kMaxWeight = 48;

using Wide = __int128;
constexpr Wide kInfinite = Wide{1} << 100;

Wide lower(const Interval& range) { return range.min == kAll.min ? -kInfinite : range.min; }
Wide upper(const Interval& range) { return range.max == kAll.max ? kInfinite : range.max; }

Interval clamped(Wide low, Wide high) {
  const auto clamp = [](Wide value) { return static_cast<int64_t>(std::clamp<Wide>(value, kAll.min, kAll.max)); };
  return {clamp(low), clamp(high)};
}

Interval add(const Interval& a, const Interval& b) { return clamped(lower(a) + lower(b), upper(a) + upper(b)); }

Interval multiply(const Interval& a, const Interval& b) {
  const auto times = [](Wide x, Wide y) {
    Wide product = 0;
    if (__builtin_mul_overflow(x, y, &product)) return (x < 0) == (y < 0) ? kInfinite : -kInfinite;
    return product;
  };
  const auto [low, high] = std::ranges::minmax(std::array{times(lower(a), lower(b)), times(lower(a), upper(b)),
                                                          times(upper(a), lower(b)), times(upper(a), upper(b))});
  return clamped(low, high);
}

std::strong_ordering compare_factors(const Term& a, const Term& b) {
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
      [](const AtomPointer& x, const AtomPointer& y) { return Algebra::compare(*x, *y); });
}

std::string spell(const Atom& atom) {
  using enum Atom::Kind;
  if (atom.kind == Symbol) {
    const auto& [name, serial, slot, depth, range] = atom.symbol;
    if (!name.empty()) return name.text();
    return slot >= 0 ? str("?{}.{}", serial, slot) : str("?{}.e{}", serial, -1 - slot);
  }
  constexpr std::array kNames{"", "div", "min", "max", "broadcast", "nonzero_or"};
  return str("{}({})", kNames[static_cast<size_t>(atom.kind)],
             join(atom.arguments, ",", [](const Dim& argument) { return argument.to_string(); }));
}

void collect_symbols(const Dim& dim, std::vector<Symbol>& found) {
  for (const Term& term : Algebra::terms(dim)) {
    for (const AtomPointer& atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol && !std::ranges::contains(found, atom->symbol))
        found.push_back(atom->symbol);
      for (const Dim& argument : atom->arguments) collect_symbols(argument, found);
    }
  }
}

Dim scaled(const Dim& dim, int64_t factor) {
  std::vector<Term> terms = Algebra::all_terms(dim);
  for (Term& term : terms) {
    if (__builtin_mul_overflow(term.coefficient, factor, &term.coefficient)) return Dim::unknown();
  }
  return Algebra::sum(std::move(terms));
}

}  // namespace

std::vector<Term> Algebra::all_terms(const Dim& dim) {
  std::vector<Term> all;
  all.reserve(terms(dim).size() + 1);
  all.append_range(terms(dim));
  if (dim.offset_ != 0) all.push_back({dim.offset_, {}});
  return all;
}

const Atom* Algebra::as_atom(const Dim& dim, Atom::Kind kind) {
  const auto list = terms(dim);
  if (dim.offset_ != 0 || list.size() != 1 || list[0].coefficient != 1 || list[0].factors.size() != 1) return nullptr;
  return list[0].factors[0]->kind == kind ? list[0].factors[0].get() : nullptr;
}

Dim Algebra::sum(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  Dim result;
  Dim::Terms merged;
  for (Term& term : terms) {
    int64_t* total = &result.offset_;
    if (!term.factors.empty()) {
      if (merged.list.empty() || compare_factors(merged.list.back(), term) != 0) {
        merged.list.push_back({0, std::move(term.factors)});
      }
      total = &merged.list.back().coefficient;
    }
    if (__builtin_add_overflow(*total, term.coefficient, total)) return Dim::unknown();
  }
  std::erase_if(merged.list, [](const Term& term) { return term.coefficient == 0; });
  if (merged.list.empty()) return result;

  merged.range = {result.offset_, result.offset_};
  for (const Term& term : merged.list) {
    Interval range{term.coefficient, term.coefficient};
    merged.hash = hash_combine(merged.hash, term.coefficient);
    for (const AtomPointer& atom : term.factors) {
      range = multiply(range, atom->range);
      const Symbol& symbol = atom->symbol;
      merged.hash = hash_combine(merged.hash, std::hash<Name>{}(symbol.name) + static_cast<size_t>(atom->kind));
      merged.hash = hash_combine(hash_combine(merged.hash, symbol.serial), symbol.slot);
      ++merged.weight;
      for (const Dim& argument : atom->arguments) {
        merged.hash = hash_combine(merged.hash, argument.hash());
        merged.weight += argument.terms_ ? argument.terms_->weight : 0;
      }
    }
    merged.range = add(merged.range, range);
  }
  if (merged.weight > kMaxWeight) return Dim::unknown();
  result.terms_ = std::make_shared<const Dim::Terms>(std::move(merged));
  return result;
}

Dim Algebra::of(Atom atom) {
  if (std::ranges::any_of(atom.arguments, &Dim::is_unknown)) return Dim::unknown();
  if (atom.range.min == atom.range.max && atom.range.min != kAll.min && atom.range.max != kAll.max) {
    return atom.range.min;
  }
  std::vector<Term> terms(1);
  terms[0].factors.push_back(std::make_shared<const Atom>(std::move(atom)));
  return sum(std::move(terms));
}

std::strong_ordering Algebra::compare(const Dim& a, const Dim& b) {
  if (a.offset_ != b.offset_ || a.terms_ == b.terms_) return a.offset_ <=> b.offset_;
  const auto left = terms(a);
  const auto right = terms(b);
  return std::lexicographical_compare_three_way(
      left.begin(), left.end(), right.begin(), right.end(), [](const Term& x, const Term& y) {
        return x.coefficient != y.coefficient ? x.coefficient <=> y.coefficient : compare_factors(x, y);
      });
}

std::strong_ordering Algebra::compare(const Atom& a, const Atom& b) {
  if (&a == &b || a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Atom::Kind::Symbol) {
    return std::tie(a.symbol.serial, a.symbol.slot, a.symbol.name) <=>
           std::tie(b.symbol.serial, b.symbol.slot, b.symbol.name);
  }
  return std::lexicographical_compare_three_way(a.arguments.begin(), a.arguments.end(), b.arguments.begin(),
                                                b.arguments.end(),
                                                [](const Dim& x, const Dim& y) { return compare(x, y); });
}

Dim::Dim(const Symbol& symbol) : Dim(Algebra::of({.symbol = symbol, .range = symbol.range})) {}

Dim Dim::unknown() {
  static const auto no_terms = std::make_shared<const Terms>();
  Dim dim;
  dim.terms_ = no_terms;
  return dim;
}

bool Dim::is_unknown() const { return terms_ && terms_->list.empty(); }
Interval Dim::range() const { return terms_ ? terms_->range : Interval{offset_, offset_}; }
size_t Dim::hash() const { return hash_combine(terms_ ? terms_->hash : 0, offset_); }

const Symbol* Dim::symbol() const {
  const Atom* atom = Algebra::as_atom(*this, Atom::Kind::Symbol);
  return atom ? &atom->symbol : nullptr;
}

std::vector<Symbol> Dim::symbols() const {
  std::vector<Symbol> found;
  collect_symbols(*this, found);
  return found;
}

bool Dim::identical(const Dim& other) const {
  if (offset_ != other.offset_ || terms_ == other.terms_) return offset_ == other.offset_;
  return terms_ && other.terms_ && terms_->hash == other.terms_->hash && Algebra::compare(*this, other) == 0;
}

std::string Dim::to_string() const {
  if (is_unknown()) return "?";
  std::string text;
  for (const Term& term : Algebra::terms(*this)) {
    if (!text.empty() && term.coefficient > 0) text += '+';
    if (term.coefficient != 1) text += term.coefficient == -1 ? "-" : str("{}*", term.coefficient);
    text += join(term.factors, "*", [](const AtomPointer& atom) { return spell(*atom); });
  }
  if (text.empty()) return std::to_string(offset_);
  return offset_ == 0 ? text : str("{}{:+}", text, offset_);
}

Dim operator+(const Dim& a, const Dim& b) {
  if (int64_t sum = 0; a.constant() && b.constant()) {
    return __builtin_add_overflow(*a.constant(), *b.constant(), &sum) ? Dim::unknown() : sum;
  }
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a == 0 || b == 0) return a == 0 ? b : a;
  std::vector<Term> terms;
  terms.reserve(Algebra::terms(a).size() + Algebra::terms(b).size() + 2);
  for (const Dim* side : {&a, &b}) {
    terms.append_range(Algebra::terms(*side));
    terms.push_back({Algebra::offset(*side), {}});
  }
  return Algebra::sum(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (int64_t product = 0; a.constant() && b.constant()) {
    return __builtin_mul_overflow(*a.constant(), *b.constant(), &product) ? Dim::unknown() : product;
  }
  if (a == 0 || b == 0) return 0;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.constant() || b.constant()) return a.constant() ? scaled(b, *a.constant()) : scaled(a, *b.constant());
  std::vector<Term> terms;
  const std::vector<Term> right = Algebra::all_terms(b);
  for (const Term& x : Algebra::all_terms(a)) {
    for (const Term& y : right) {
      Term& product = terms.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &product.coefficient)) return Dim::unknown();
      product.factors.reserve(x.factors.size() + y.factors.size());
      std::ranges::merge(x.factors, y.factors, std::back_inserter(product.factors), Algebra::before);
    }
  }
  return Algebra::sum(std::move(terms));
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

}  // namespace regraft
