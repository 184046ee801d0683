#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "regraft/core/name.h"

namespace regraft {

// Both ends are included. The limits of int64_t stand for no bound.
struct Interval {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();

  bool contains(int64_t value) const { return min <= value && value <= max; }
  bool contains(const Interval& other) const { return min <= other.min && other.max <= max; }
};

// No address space holds a longer axis.
inline constexpr Interval kSizeRange{0, int64_t{1} << 56};

// An integer that is known only at run time: a named dimension of an input, or one dimension or element of a value.
struct Symbol {
  Name name;
  // Of the value that defines an unnamed symbol.
  uint32_t serial = 0;
  // The axis; or, for an element, -1 less its index.
  int32_t slot = 0;
  // How deep the defining graph is nested. A body's symbols change from trip to trip and mean nothing outside.
  int32_t depth = 0;
  Interval range = kSizeRange;

  bool is_size() const { return slot >= 0; }
  bool operator==(const Symbol& other) const {
    return name == other.name && serial == other.serial && slot == other.slot;
  }
};

// A canonical integer expression over symbols: a sum of products of symbols, floor divisions, minima and the like.
// It can also be unknown, which spreads through arithmetic and equals nothing, as NaN does. So is a result that
// overflows or grows too complex.
class Dim {
 public:
  Dim(int64_t value = 0) : offset_(value) {}
  explicit Dim(const Symbol& symbol);
  static Dim named(Name name) { return Dim(Symbol{.name = name}); }
  static Dim unknown();

  bool is_unknown() const;
  std::optional<int64_t> constant() const { return terms_ ? std::nullopt : std::optional(offset_); }
  // Null unless the expression is just one symbol.
  const Symbol* symbol() const;
  std::vector<Symbol> symbols() const;
  Interval range() const;
  // Symbols for which `value_of` gives nothing stay.
  Dim substitute(const std::function<std::optional<Dim>(const Symbol&)>& value_of) const;

  // Provably equal. A false result does not mean that they differ: see provably_different.
  bool operator==(const Dim& other) const { return identical(other) && !is_unknown(); }
  // The same expression, or both unknown.
  bool identical(const Dim& other) const;
  size_t hash() const;
  std::string to_string() const;

 private:
  friend struct Algebra;
  struct Terms;

  int64_t offset_;
  std::shared_ptr<const Terms> terms_;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
// Division takes the divisor to be non-zero, since the model fails otherwise.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
// With the sign of the divisor.
Dim floor_mod(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
// The size that two sizes broadcast to, given that they do. It is not their maximum: 0 and 1 give 0.
Dim broadcast(const Dim& a, const Dim& b);
// `a` unless it is zero, and then `fallback`: what Reshape makes of an entry of its target.
Dim nonzero_or(const Dim& a, const Dim& fallback);

bool provably_less_equal(const Dim& a, const Dim& b);
bool provably_less(const Dim& a, const Dim& b);
bool provably_different(const Dim& a, const Dim& b);

}  // namespace regraft
