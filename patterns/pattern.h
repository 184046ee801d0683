#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "regraft/core/graph.h"

// A pattern is a small graph with variables. Rule files and C++ build the same object:
//
//   Pattern p;
//   const Var w = p.value("w");
//   p.op("Add", {p.op("MatMul", {p.value("x"), w}), p.value("b")});
//   p.require(w, "a matrix", [](const Value& value) { return value.rank() == 2; });
//
// Distinct node patterns match distinct nodes, and distinct port patterns distinct ports. Distinct variables may
// match one value.
namespace regraft {

// A variable of one pattern, or none.
struct Var {
  int index = -1;

  explicit operator bool() const { return index >= 0; }
  bool operator==(const Var&) const = default;
};

using Vars = std::vector<Var>;

// An operand that is left out, or an attribute that is not there.
struct Absent {};

// It holds std::monostate until the search reaches the variable, and for good in an alternative that was not taken.
using Binding = std::variant<std::monostate, Absent, Node*, Port*, Value*, Values, Attribute, Attributes, Dim>;

// What each variable stands for. It is valid until a patch is committed.
struct Match {
  Node* root = nullptr;
  std::vector<Binding> bindings;

  const Binding& operator[](Var var) const { return bindings[var.index]; }
  // These are null for a variable that is absent or was not reached.
  Value* value(Var var) const;
  // For a value's variable, its producer.
  Node* node(Var var) const;
  Port* port(Var var) const;
  const Attribute* attribute(Var var) const { return std::get_if<Attribute>(&(*this)[var]); }
  // These are empty then.
  Values values(Var var) const;
  Attributes attributes(Var var) const;

  // Every matched node, at any depth.
  std::vector<Node*> nodes() const;
};

enum class Presence { Required, Optional, Absent };

struct Predicate {
  // It completes "... is not": "a matrix".
  std::string description;
  std::function<bool(const Binding&)> holds;
};

// One port of a Loop or an If. A value with no variable may be anything.
struct PortPattern {
  Role role = Role::Invariant;
  Var input;
  // One for each body, or none.
  Vars parameters;
  Vars results;
  Var output;
  // Integer attributes, which must be 0 if they have no variable. The axis counts from the front if the rank is known.
  Var axis;
  Var reverse;
  Var as_vector;
  // Filled in by Pattern::node.
  Var self;
};

using AttributePatterns = std::vector<std::pair<Name, Var>>;

// A node matches only if all its operands, outputs and attributes are accounted for. An attribute at its default is.
struct NodePattern {
  // Empty means any op that has no bodies.
  std::vector<Name> ops;
  // In any order, if the op is commutative. A variable of kind Values takes any number of them.
  Vars operands;
  AttributePatterns attributes;
  // Takes the attributes that are not listed.
  Var other_attributes;
  // The op's own. The last may be of kind Values.
  Vars outputs;
  // An attribute variable for the op's name.
  Var op_name;
  // Some of the node's ports, in any order.
  std::vector<PortPattern> ports;
  // For each body, nodes or values that it must hold besides those that the ports' results come from.
  std::vector<Vars> bodies;
};

struct Variable {
  enum class Kind { Value, Values, Attribute, Attributes, Dim, Node, Port };

  Kind kind = Kind::Value;
  std::string name;
  Presence presence = Presence::Required;
  std::vector<Predicate> predicates;
  // For an output: the node that gives it.
  Var producer;
  // For a choice: the value is whichever of these matches, tried in order.
  Vars options;
  // If set, the value has this rank, and these are its dimensions. One with no variable may have any size.
  std::optional<Vars> shape;
  // For kind Node.
  NodePattern node;
};

// A condition on a whole match. When it fails, the search goes on with other operand orders and alternatives.
struct Guard {
  std::function<bool(const Match&)> holds;
  // Asked only after `holds` has failed.
  std::function<std::string(const Match&)> explain;
};

// Each function throws an Error if it is given a variable of the wrong kind.
class Pattern {
 public:
  Var value(std::string name = {}, Presence presence = Presence::Required);
  // A run of operands or outputs, which may be empty.
  Var values(std::string name = {});
  Var attribute(std::string name = {}, Presence presence = Presence::Required);
  Var attributes(std::string name = {});
  Var dim(std::string name = {});

  // An operand that is left out.
  Var absent() { return value({}, Presence::Absent); }
  // Bit for bit, type and shape included.
  Var constant(const Tensor& tensor);
  // A constant scalar of any type that is exactly this number.
  Var scalar(double number);
  // An attribute with exactly this value.
  Var literal(const Attribute& wanted);

  // The output of a node that has one.
  Var op(Name op, Vars operands, AttributePatterns attributes = {}, Var other_attributes = {});
  // The same; or, where there is no such node, its first operand.
  Var optional_op(Name op, Vars operands, AttributePatterns attributes = {}, Var other_attributes = {});
  // Any node. Its outputs, and those of its ports, must be variables that nothing defines or reads yet.
  Var node(NodePattern node);
  Var either(Vars options);

  void require(Var var, Predicate predicate);
  void require(Var value, std::string description, std::function<bool(const Value&)> holds);
  void require_node(Var node, std::string description, std::function<bool(const Node&)> holds);
  void require_attribute(Var attribute, std::string description, std::function<bool(const Attribute&)> holds);
  void require_shape(Var value, Vars dims);
  void where(Guard guard) { guards_.push_back(std::move(guard)); }
  void where(const std::string& description, std::function<bool(const Match&)> holds);

  void set_name(Var var, std::string name) { variables_.at(var.index).name = std::move(name); }
  void allow_absent(Var var) { variables_.at(var.index).presence = Presence::Optional; }

  const Variable& operator[](Var var) const { return variables_[var.index]; }
  std::span<const Variable> variables() const { return variables_; }
  std::span<const Guard> guards() const { return guards_; }
  // The values that a node reads from its own graph; a choice's options; an output's producer.
  Vars sources(Var var) const;

 private:
  Var add(Variable variable);
  Variable& checked(Var var, std::initializer_list<Variable::Kind> kinds);
  void check(const NodePattern& node);

  std::vector<Variable> variables_;
  std::vector<Guard> guards_;
};

}  // namespace regraft
