#pragma once

#include <optional>
#include <vector>

#include "regraft/patterns/rules/expression.h"

namespace regraft::rules {

struct Context;

// The type that a replacement gives to a result of an op of another domain:
//   f32[n, 2 * m, ?]   dtype(x)[shape(x)..., 4]   type(x)   seq<f32[*]>
struct StatedType {
  // What is written out.
  Type literal;
  // A matched value, whose whole type it is.
  Var like;
  std::optional<Expression> element;
  // Each gives one size, or a list of them.
  std::optional<std::vector<Expression>> sizes;
};

StatedType parse_stated_type(Context& context);
// What the match does not tell is unknown.
Type evaluate(const StatedType& stated, const Match& match);

}  // namespace regraft::rules
