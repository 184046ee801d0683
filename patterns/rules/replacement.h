#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "regraft/patterns/rewrite.h"
#include "regraft/patterns/rules/expression.h"
#include "regraft/patterns/rules/stated_type.h"

namespace regraft {

// The `replace` part of a rule.
struct Replacement {
  // An output of a step; or matched values or a constant, from an expression; or, with neither, left out.
  struct Operand {
    std::optional<size_t> step;
    size_t output = 0;
    std::optional<rules::Expression> expression;
  };

  // A new node, or a new port of a matched Loop.
  struct Step {
    Name op;
    // Instead of `op`, the name that this variable matched.
    Var op_name;
    std::vector<Operand> operands;
    // For a port, `axis` and `reverse`.
    std::vector<std::pair<Name, rules::Expression>> attributes;
    Var other_attributes;
    size_t output_count = 1;
    // By output, for an op of another domain.
    std::map<size_t, rules::StatedType> types;
    // Set for a port.
    Var loop;
    Role role = Role::Slice;
  };

  std::vector<Step> steps;
  // Matched values, and what takes their place.
  std::vector<std::pair<Var, Operand>> results;
};

namespace rules {

// If it declines, the patch is left to be rolled back.
Outcome apply(const Replacement& replacement, const Match& match, Patch& patch);

// What a replacement has done, short of removing nodes.
struct Edit {
  // Other than constants.
  std::vector<Node*> made;
  // The older values that it reads or puts in place, and those that it took the uses of.
  Values read;
  Values replaced;
};

// Erases the matched nodes that the edit has left unused. Declines if that leaves work done twice, or an impure node
// duplicated, merged or moved.
Outcome retire_matched_nodes(const Match& match, const Edit& edit, Patch& patch);

}  // namespace rules
}  // namespace regraft
