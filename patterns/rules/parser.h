#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "regraft/core/schema/schema.h"
#include "regraft/core/text/lexer.h"
#include "regraft/patterns/rules/replacement.h"

// What the parsers of a rule's three parts share.
namespace regraft::rules {

// A name that the pattern binds.
struct Bound {
  Var var;
  Sort sort = Sort::Value;
  Location location;
  // The graph that a value lies in: 0 for the outermost, and then bodies as they are met.
  size_t scope = 0;
  // By a statement or a port, and not just by being read.
  bool is_defined = false;
  bool is_op_name = false;
};

struct Context {
  Lexer& lexer;
  Pattern& pattern;
  std::map<std::string, Bound> names;
  // For each scope, the node that owns it.
  Vars owners{Var()};
  // The names that the replacement has defined so far.
  std::set<std::string> new_names;

  // Throws an Error with the nearest names if the pattern does not bind it.
  const Bound& look_up(const Token& name) const;
  [[noreturn]] void fail_defined_twice(const Token& name, Location earlier) const;
};

void parse_match(Context& context);
Expression parse_expression(Context& context);
Replacement parse_replacement(Context& context);

// Whether the word is next, and is not a name that a statement defines.
bool starts_keyword(Lexer& lexer, std::string_view word);
// Whether the text ends here, or the next part of a rule, or the next rule, starts.
bool ends_part(Lexer& lexer);
std::optional<Role> accept_role(Lexer& lexer, std::initializer_list<Role> roles);
// Takes "**".
bool accept_double_star(Lexer& lexer);
// Takes the comma, and gives the name of one of the role's options: axis, reverse or vector.
std::optional<Token> accept_port_option(Lexer& lexer, Role role);
// With its sign. It gives a Dim or a double.
bool starts_number(Lexer& lexer);
Datum parse_number(Lexer& lexer);

// The checks against an op's schema. An op with none passes.
Name parse_op(Lexer& lexer);
// The attribute of the first of the ops that has it. Null if one of them has no schema.
const Schema::AttributeSchema* check_attribute(const Lexer& lexer, std::span<const Name> ops, const Token& name);
// Each interval runs from the number that must be there to the number that may.
void check_counts(const Lexer& lexer, Location location, Name op, Interval operands, Interval outputs);

}  // namespace regraft::rules
