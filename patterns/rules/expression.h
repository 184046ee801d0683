#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "regraft/core/text/lexer.h"
#include "regraft/patterns/pattern.h"

// The expressions of guards and replacements.
namespace regraft::rules {

// What an expression gives, as far as is known when it is loaded.
enum class Sort {
  Any,  // an attribute of an op that has no schema
  Bool,
  Int,
  ElementType,
  Float,
  String,
  Ints,
  Floats,
  Strings,
  Tensor,
  Type,
  Value,
  Values,
  Attributes,
  Shape,  // for parameters only: a list of sizes, or a value that has them
};

// "an integer"
std::string_view name_of(Sort sort);
Sort sort_of(const Attribute& attribute);
// Whether one may be written where the other is wanted.
bool fits(Sort given, Sort wanted);

struct Unknown {};
using Doubles = std::vector<double>;
// Integers are Dims. A float is a number from an f32. Attribute holds strings, tensors and types.
using Datum = std::variant<Unknown, Absent, bool, Dim, float, double, Shape, Doubles, Attribute, Value*, Values>;

struct Function {
  std::string_view name;
  std::vector<Sort> parameters;
  Sort result;
  // The arguments have been converted to the parameters' sorts. An Error that it throws makes the result unknown.
  Datum (*apply)(std::span<const Datum> arguments);
  // Otherwise an unknown or absent argument makes the result unknown, without a call.
  bool sees_unknowns = false;
};

// Operators too. A name may have several entries, of which the first that fits is taken.
std::span<const Function> all_functions();

// A literal, a variable, a list, or a call.
struct Expression {
  Sort sort = Sort::Any;
  std::string text;
  Location location;
  Datum literal;
  Var var;
  bool is_list = false;
  // More than one only if an argument's sort is not known until it is evaluated.
  std::vector<const Function*> overloads;
  std::vector<Expression> arguments;
  int height = 1;

  bool is_literal() const { return !var && !is_list && overloads.empty(); }
};

Datum evaluate(const Expression& expression, const Match& match);
// Unknown if it is not of that sort.
Datum converted(Datum datum, Sort sort);
// For a float or a double.
double number_of(const Datum& datum);
// Nothing unless it is a known number, list, string, tensor or type.
std::optional<Attribute> to_attribute(const Datum& datum);

Guard to_guard(Expression condition);

}  // namespace regraft::rules
