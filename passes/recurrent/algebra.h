#pragma once

#include <map>
#include <optional>
#include <vector>

#include "regraft/core/ops/recurrence.h"
#include "regraft/passes/recurrent/view.h"

// A step's values as polynomials, feature by feature, so that it does not matter how sums and products are spelt.
namespace regraft::passes {

// The numbers of its atoms, sorted.
using Monomial = std::vector<int>;
// Coefficients, none of them zero.
using Polynomial = std::map<Monomial, double>;

Polynomial number(double value);
Polynomial variable(int atom);
Polynomial operator+(Polynomial a, const Polynomial& b);
Polynomial operator-(const Polynomial& a, const Polynomial& b);
Polynomial operator*(const Polynomial& a, const Polynomial& b);

// dividend = quotient * atom + remainder
struct Division {
  Polynomial quotient;
  Polynomial remainder;
};
Division divide(const Polynomial& dividend, int atom);
// The atom, if that is all the polynomial is.
std::optional<int> lone_atom(const Polynomial& polynomial);

// Entries of an invariant tensor, one for each feature: numbers, or the vectors that a product's data is multiplied by.
struct Weights {
  Value* source = nullptr;
  Ints at;
  // For vectors: they are these elements of the last axis, or of the one before it.
  struct Span {
    int64_t begin = 0;
    int64_t end = 0;
    bool is_last_axis = false;
    bool operator==(const Span&) const = default;
  };
  std::optional<Span> span;

  bool operator==(const Weights&) const = default;
};

struct Atom {
  enum class Kind {
    Invariant,   // `weights`, the same for every row and trip
    Product,     // `view` times `weights`
    Activation,  // `activation` of `view`, clipped first if `clip` is set
    Other,       // `view` itself: a state, or what is not understood
  };

  Kind kind = Kind::Other;
  View view;
  Weights weights;
  Activation activation;
  std::optional<float> clip;

  bool operator==(const Atom&) const = default;
};

class Algebra {
 public:
  explicit Algebra(const Node& loop) : loop_(loop) {}

  // Throws an Error if that cannot be done, or takes too long.
  Polynomial expand(const View& view);
  // The atom that stands for the view, which is not expanded from now on. Given an atom, it shares that one.
  int name(const View& view, std::optional<int> atom = std::nullopt);
  Atom atom(int number) const { return atoms_[number]; }
  // The matrix products that have been met.
  const std::vector<const Node*>& products() const { return products_; }

 private:
  int intern(const Atom& atom);
  Polynomial expand_op(const View& view, const Node& node);
  Polynomial expand_product(const View& view, const Node& node);
  std::optional<Atom> activation_at(const View& view, const Node& node) const;

  const Node& loop_;
  std::vector<Atom> atoms_;
  std::vector<std::pair<View, int>> names_;
  std::vector<const Node*> products_;
  int steps_ = 0;
};

// The number that every element of a constant equals.
std::optional<double> uniform_value(const Value* value);

}  // namespace regraft::passes
