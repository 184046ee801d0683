#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "regraft/patterns/rules/parser.h"

namespace regraft::rules {

// The `match` part of a rule. parse_match.cpp has its statements and calls, and parse_bodies.cpp its Loops and Ifs.
class MatchParser {
 public:
  explicit MatchParser(Context& context) : context_(context), lexer_(context.lexer), pattern_(context.pattern) {}

  void parse();

 private:
  // A type that a value must have. Its sizes are variables, which may have to be one number.
  struct TypePattern {
    Type type;
    std::optional<Vars> shape;
  };

  // A name on the left of '='.
  struct Output {
    Token name;
    bool is_run = false;
    std::optional<TypePattern> type;
  };

  // A node whose outputs are not known yet.
  struct Call {
    NodePattern node;
    Location location;
    bool is_optional = false;

    bool has_ports() const { return node.ops.size() == 1 && (node.ops[0] == "Loop" || node.ops[0] == "If"); }
  };

  // Returns the node or the value that it stands for.
  Var parse_statement();
  std::vector<Output> parse_outputs();
  Var parse_choice(Var first = {});
  Var parse_term();
  Var parse_variable();
  bool starts_call();
  Call parse_call();
  void parse_ops(NodePattern& node);
  void parse_argument(NodePattern& node);
  Var parse_attribute_pattern(std::span<const Name> ops, const Token& name);
  Var parse_attribute_variable(Sort sort);
  TypePattern parse_type_pattern();
  Var parse_size_pattern();

  Var finish(Call call);
  Var finish_nested(Call call);
  void require_type(Var value, const TypePattern& wanted);

  // The variable of this name, which is made if it is new.
  Var read(const Token& name, Sort sort, Variable::Kind kind);
  void define(const Token& name, Var var, size_t scope);
  Var define_output(const Output& output);

  Var parse_bodies(Call call, const std::vector<Output>& outputs);
  void skip_position();
  bool accept_input_port(NodePattern& node, std::span<const size_t> bodies);
  bool accept_output_port(NodePattern& loop, size_t outer);
  void parse_port_options(PortPattern& port);
  void parse_loop(NodePattern& loop, size_t body);
  void parse_if(NodePattern& branch, std::span<const size_t> bodies, const std::vector<Output>& outputs);
  Vars parse_branch(Vars& statements);
  Var parse_port_value();

  Context& context_;
  Lexer& lexer_;
  Pattern& pattern_;
  size_t scope_ = 0;
  // By scope and name: the parameters whose names, elsewhere in the rule, mean their ports' inputs.
  std::map<std::pair<size_t, std::string>, Var> shadows_;
  // Named constants that nothing has read yet.
  std::map<std::string, Location> unread_;
};

}  // namespace regraft::rules
