#pragma once

#include <array>
#include <optional>

#include "regraft/core/graph.h"

// Reads arithmetic off the graph, so that a composite is recognised however its factors are ordered.
namespace regraft::passes {

// The operand of a binary node that is not `value`.
Value* other_operand(const Node& node, const Value* value);
// Operand `index` as a number, if it is a constant of one element that adds no axis to the node's result.
std::optional<double> scalar_operand(const Node& node, size_t index);
// The distance from 1 to the next lower number of a float type.
double unit_roundoff(ElementType type);
// Whether two coefficients differ by no more than a few roundings in the type.
bool agree(double a, double b, ElementType type);

// The sizes as they are when none of `nonzero` is 0. Reshape reads a 0 in its target as "keep", which clouds them.
Shape given_data(Shape sizes, const Shape& nonzero);

struct Scaled {
  Value* value = nullptr;
  double factor = 1;
};

// The value as a finite, non-zero multiple of its producer's operand: a Mul or Div by a scalar, or a Neg.
std::optional<Scaled> as_multiple(const Value* value);
// The same through any number of them.
Scaled without_factors(Value* value);
// The base, if the value is a square.
Value* base_of_square(const Value* value);

// A polynomial of degree 3 in x and degree 1 in a gate g: the coefficient of g^i * x^k is at 4 * i + k.
using Polynomial = std::array<double, 8>;

// Nothing if the value is no such polynomial. `gate` may be null.
std::optional<Polynomial> as_polynomial(const Value* value, const Value* x, const Value* gate = nullptr);
// The number that `shape` must be multiplied by to give `polynomial`.
std::optional<double> ratio(const Polynomial& polynomial, const Polynomial& shape, ElementType type);

}  // namespace regraft::passes
