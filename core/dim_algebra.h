#pragma once

#include <span>

#include "regraft/core/dim.h"

// The inside of a Dim, for the files that implement it.
namespace regraft {

struct Atom {
  enum class Kind { Symbol, FloorDiv, Min, Max, Broadcast, NonzeroOr };

  Kind kind = Kind::Symbol;
  Symbol symbol;
  std::vector<Dim> arguments;
  Interval range;
};
using AtomPointer = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient = 1;
  // Sorted; a power repeats its factor.
  std::vector<AtomPointer> factors;
};

// Sorted by factors. An empty list is the unknown Dim.
struct Dim::Terms {
  std::vector<Term> list;
  Interval range;
  size_t hash = 0;
  int weight = 0;
};

struct Algebra {
  static int64_t offset(const Dim& dim) { return dim.offset_; }
  static std::span<const Term> terms(const Dim& dim) {
    return dim.terms_ ? std::span(dim.terms_->list) : std::span<const Term>();
  }
  // The terms, with the offset as one that has no factors.
  static std::vector<Term> all_terms(const Dim& dim);
  // Null unless the expression is one atom of this kind.
  static const Atom* as_atom(const Dim& dim, Atom::Kind kind);

  static Dim sum(std::vector<Term> terms);
  static Dim of(Atom atom);
  static std::strong_ordering compare(const Dim& a, const Dim& b);
  static std::strong_ordering compare(const Atom& a, const Atom& b);
  static bool before(const AtomPointer& a, const AtomPointer& b) { return compare(*a, *b) < 0; }
};

}  // namespace regraft
