// Division, minimum, maximum and the other functions of dimensions, and the comparisons that simplify them.
#include <algorithm>
#include <numeric>

#include "regraft/core/dim_algebra.h"

namespace regraft {
namespace {

using Kind = Atom::Kind;
constexpr Interval kAll;

// The divisor is positive.
int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0); }

std::optional<Term> divide(const Term& a, const Term& b) {
  if (a.coefficient == kAll.min || a.coefficient % b.coefficient != 0) return std::nullopt;
  if (!std::ranges::includes(a.factors, b.factors, Algebra::before)) return std::nullopt;
  Term quotient{a.coefficient / b.coefficient, {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), Algebra::before);
  return quotient;
}

// Long division that leaves no remainder.
std::optional<Dim> exact_quotient(Dim remainder, const Dim& divisor) {
  const auto degree = [](const Term& term) { return term.factors.size(); };
  const Term leading = std::ranges::max(Algebra::all_terms(divisor), {}, degree);
  Dim quotient;
  for (int step = 0; step < 16 && !remainder.is_unknown(); ++step) {
    if (remainder == 0) return quotient;
    const auto term = divide(std::ranges::max(Algebra::all_terms(remainder), {}, degree), leading);
    if (!term) break;
    const Dim part = Algebra::sum({*term});
    quotient = quotient + part;
    remainder = remainder - part * divisor;
  }
  return std::nullopt;
}

Dim divide_by_positive(const Dim& dividend, int64_t divisor) {
  if (divisor == 1) return dividend;
  if (const auto constant = dividend.constant()) return floor_quotient(*constant, divisor);
  std::vector<Term> whole{{floor_quotient(Algebra::offset(dividend), divisor), {}}};
  const int64_t rest_of_offset = Algebra::offset(dividend) % divisor;
  std::vector<Term> rest{{rest_of_offset < 0 ? rest_of_offset + divisor : rest_of_offset, {}}};
  int64_t common = divisor;
  for (const Term& term : Algebra::terms(dividend)) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
      common = std::gcd(common, term.coefficient % divisor);
    }
  }
  for (Term& term : rest) term.coefficient /= common;
  divisor /= common;
  const Dim remainder = Algebra::sum(std::move(rest));
  const Dim quotient = Algebra::sum(std::move(whole));
  if (const auto constant = remainder.constant()) return quotient + floor_quotient(*constant, divisor);

  const int64_t offset = Algebra::offset(remainder);
  const Dim bare = remainder - offset;
  if (const Atom* inner = Algebra::as_atom(bare, Kind::FloorDiv); inner && inner->arguments[1].constant()) {
    return quotient + floor_div(inner->arguments[0] + inner->arguments[1] * offset, inner->arguments[1] * divisor);
  }
  const auto [low, high] = remainder.range();
  const Interval range{low == kAll.min ? low : floor_quotient(low, divisor),
                       high == kAll.max ? high : floor_quotient(high, divisor)};
  return quotient + Algebra::of({.kind = Kind::FloorDiv, .arguments = {remainder, divisor}, .range = range});
}

// The arguments of an associative, commutative function of `a` and `b`, less those that another makes redundant.
template <class Absorbs>
std::vector<Dim> flattened(Kind kind, const Dim& a, const Dim& b, Absorbs absorbs) {
  std::vector<Dim> arguments;
  for (const Dim* side : {&a, &b}) {
    const Atom* nested = Algebra::as_atom(*side, kind);
    for (const Dim& argument : nested ? std::span(nested->arguments) : std::span(side, 1)) {
      if (std::ranges::any_of(arguments, [&](const Dim& kept) { return absorbs(kept, argument); })) continue;
      std::erase_if(arguments, [&](const Dim& kept) { return absorbs(argument, kept); });
      arguments.push_back(argument);
    }
  }
  std::ranges::sort(arguments, [](const Dim& x, const Dim& y) { return Algebra::compare(x, y) < 0; });
  return arguments;
}

Dim function_of(Kind kind, std::vector<Dim> arguments, Interval range) {
  if (arguments.size() == 1) return arguments[0];
  return Algebra::of({.kind = kind, .arguments = std::move(arguments), .range = range});
}

// Whether broadcasting `size` with `other` gives `size`, if it works at all.
bool decides_broadcast(const Dim& size, const Dim& other) {
  if (size == other || other == 1) return true;
  // Either they are equal, or `size` is 0.
  if (const Atom* copied = Algebra::as_atom(other, Kind::NonzeroOr)) return copied->arguments[0] == size;
  // If `size` is 1, so is min(size, limit). Position tables sliced to a sequence's length have this form.
  const Atom* least = Algebra::as_atom(other, Kind::Min);
  return least && std::ranges::contains(least->arguments, size) &&
         std::ranges::all_of(least->arguments,
                             [&](const Dim& limit) { return limit == size || limit.range().min >= 1; });
}

bool is_nonnegative(const Dim& dim, int depth) {
  if (dim.is_unknown() || dim.range().min >= 0) return !dim.is_unknown();
  if (depth == 0 || dim.range().max < 0) return false;
  for (const Term& term : Algebra::terms(dim)) {
    if (term.factors.size() != 1) continue;
    const Atom& atom = *term.factors[0];
    const Dim rest = dim - Algebra::sum({term});
    const auto holds_with = [&](const Dim& value) {
      return is_nonnegative(rest + value * term.coefficient, depth - 1);
    };
    if (atom.kind == Kind::Min || atom.kind == Kind::Max) {
      const bool any_will_do = (atom.kind == Kind::Max) == (term.coefficient > 0);
      return any_will_do ? std::ranges::any_of(atom.arguments, holds_with)
                         : std::ranges::all_of(atom.arguments, holds_with);
    }
    if (atom.kind == Kind::FloorDiv && atom.arguments[1].constant()) {
      // d * floor(n / d) lies between n - d + 1 and n, and an integer above -1 is not negative.
      const Dim& divisor = atom.arguments[1];
      const Dim worst = term.coefficient > 0 ? atom.arguments[0] - divisor + 1 : atom.arguments[0];
      return is_nonnegative(rest * divisor + worst * term.coefficient + divisor - 1, depth - 1);
    }
  }
  return false;
}

// Of how a symbol compares with a number.
bool bounds_say_all(const Dim& a, const Dim& b) { return (a.symbol() && b.constant()) || (a.constant() && b.symbol()); }

Dim rebuild(const Atom& atom, const std::function<std::optional<Dim>(const Symbol&)>& value_of) {
  if (atom.kind == Kind::Symbol) {
    const auto value = value_of(atom.symbol);
    return value ? *value : Dim(atom.symbol);
  }
  Dim (*const function)(const Dim&, const Dim&) = atom.kind == Kind::FloorDiv    ? floor_div
                                                  : atom.kind == Kind::Min       ? min
                                                  : atom.kind == Kind::Max       ? max
                                                  : atom.kind == Kind::Broadcast ? broadcast
                                                                                 : nonzero_or;
  Dim result = atom.arguments[0].substitute(value_of);
  for (const Dim& argument : std::span(atom.arguments).subspan(1)) {
    result = function(result, argument.substitute(value_of));
  }
  return result;
}

}  // namespace

Dim Dim::substitute(const std::function<std::optional<Dim>(const Symbol&)>& value_of) const {
  if (constant() || is_unknown()) return *this;
  if (symbol()) return value_of(*symbol()).value_or(*this);
  Dim total = offset_;
  for (const Term& term : Algebra::terms(*this)) {
    Dim product = term.coefficient;
    for (const AtomPointer& atom : term.factors) product = product * rebuild(*atom, value_of);
    total = total + product;
  }
  return total;
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown() || b == 0) return Dim::unknown();
  if (const auto divisor = b.constant()) return *divisor > 0 ? divide_by_positive(a, *divisor) : floor_div(-a, -b);
  if (const auto quotient = exact_quotient(a, b)) return *quotient;
  const bool is_natural = a.range().min >= 0 && b.range().min >= 0;
  return Algebra::of(
      {.kind = Kind::FloorDiv, .arguments = {a, b}, .range = is_natural ? Interval{0, a.range().max} : kAll});
}

Dim ceil_div(const Dim& a, const Dim& b) { return b.range().min >= 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b); }
Dim floor_mod(const Dim& a, const Dim& b) { return a - b * floor_div(a, b); }

Dim min(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a.constant() && b.constant()) return std::min(*a.constant(), *b.constant());
  return function_of(Kind::Min, flattened(Kind::Min, a, b, provably_less_equal),
                     {std::min(a.range().min, b.range().min), std::min(a.range().max, b.range().max)});
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (a.constant() && b.constant()) return std::max(*a.constant(), *b.constant());
  const auto at_least = [](const Dim& x, const Dim& y) { return provably_less_equal(y, x); };
  return function_of(Kind::Max, flattened(Kind::Max, a, b, at_least),
                     {std::max(a.range().min, b.range().min), std::max(a.range().max, b.range().max)});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || a == 1 || b == 1) return a == 1 ? b : a;
  if (a.constant() || b.constant()) return a.constant() ? a : b;
  if (!a.range().contains(1) || !b.range().contains(1)) return a.range().contains(1) ? b : a;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  return function_of(
      Kind::Broadcast, flattened(Kind::Broadcast, a, b, decides_broadcast),
      {std::max<int64_t>(0, std::min(a.range().min, b.range().min)), std::max(a.range().max, b.range().max)});
}

Dim nonzero_or(const Dim& a, const Dim& fallback) {
  if (a == 0) return fallback;
  if (a == fallback || fallback == 0 || !a.range().contains(0)) return a;
  const Interval range{std::min(a.range().min == 0 ? 1 : a.range().min, fallback.range().min),
                       std::max(a.range().max, fallback.range().max)};
  return Algebra::of({.kind = Kind::NonzeroOr, .arguments = {a, fallback}, .range = range});
}

bool provably_less_equal(const Dim& a, const Dim& b) {
  if (a.is_unknown() || b.is_unknown()) return false;
  if (a.range().max <= b.range().min || a == b) return true;
  return a.range().min <= b.range().max && !bounds_say_all(a, b) && is_nonnegative(b - a, 3);
}

bool provably_less(const Dim& a, const Dim& b) {
  if (a.range().max < b.range().min) return true;
  return a.range().min < b.range().max && !bounds_say_all(a, b) && !a.identical(b) && is_nonnegative(b - a - 1, 3);
}

bool provably_different(const Dim& a, const Dim& b) { return provably_less(a, b) || provably_less(b, a); }

}  // namespace regraft
