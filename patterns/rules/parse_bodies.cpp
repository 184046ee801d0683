#include <algorithm>

#include "regraft/core/text/literals.h"
#include "regraft/patterns/rules/match_parser.h"

namespace regraft::rules {

Var MatchParser::parse_bodies(Call call, const std::vector<Output>& outputs) {
  const Lexer::Nesting nesting(lexer_);
  NodePattern& node = call.node;
  const bool is_loop = node.ops[0] == "Loop";
  std::vector<size_t> bodies{context_.owners.size()};
  if (!is_loop) bodies.push_back(bodies[0] + 1);
  context_.owners.resize(bodies.back() + 1);
  node.bodies.resize(bodies.size());
  for (const Output& output : outputs) {
    if (output.is_run) lexer_.fail_at(output.name.location, "name each output; the others may be left out");
  }

  if (is_loop) {
    parse_loop(node, bodies[0]);
  } else {
    parse_if(node, bodies, outputs);
  }
  for (const Output& output : is_loop ? std::span(outputs) : std::span<const Output>()) {
    if (output.name.is("_")) continue;
    const auto bound = context_.names.find(output.name.text);
    if (bound == context_.names.end() || !std::ranges::contains(node.ports, bound->second.var, &PortPattern::output)) {
      lexer_.fail_at(output.name.location,
                     str("no port gives '{0}'; add one, such as: stack v -> {0}", output.name.text));
    }
    if (output.type) require_type(bound->second.var, *output.type);
  }
  const Var var = finish(std::move(call));
  for (const size_t body : bodies) context_.owners[body] = var;
  return var;
}

// A dump numbers its ports, and a pattern may be pasted from one.
void MatchParser::skip_position() {
  if ((!lexer_.peek().is("in") && !lexer_.peek().is("out")) || lexer_.peek(1).kind != Token::Kind::Number) return;
  lexer_.take();
  lexer_.take();
}

// At a port, _ is any value.
Var MatchParser::parse_port_value() { return lexer_.accept("_") ? pattern_.value() : parse_choice(); }

void MatchParser::parse_port_options(PortPattern& port) {
  while (const auto option = accept_port_option(lexer_, port.role)) {
    Var& var = option->is("axis") ? port.axis : option->is("reverse") ? port.reverse : port.as_vector;
    if (var) lexer_.fail_at(option->location, str("'{}' is given twice", option->text));
    if (!lexer_.accept("=")) {
      var = pattern_.literal(int64_t{1});
    } else {
      var = starts_number(lexer_) ? pattern_.literal(parse_integer(lexer_)) : parse_attribute_variable(Sort::Int);
    }
  }
}

bool MatchParser::accept_input_port(NodePattern& node, std::span<const size_t> bodies) {
  using enum Role;
  skip_position();
  const Location start = lexer_.peek().location;
  const auto role = accept_role(lexer_, {Iteration, Condition, Carry, Slice, Invariant});
  if (!role) return false;
  const bool is_loop = bodies.size() == 1;
  if (*role != Invariant && !is_loop) lexer_.fail_at(start, str("only a Loop has {} ports", name_of(*role)));
  PortPattern port{*role};
  if (*role != Iteration) port.input = *role == Condition ? parse_choice() : parse_port_value();
  lexer_.expect("->");
  const Token name = lexer_.expect(Token::Kind::Word, "the parameter's name");
  const bool repeats_input = *role == Invariant && pattern_[port.input].name == name.text;
  for (const size_t body : bodies) {
    port.parameters.push_back(pattern_.value());
    if (repeats_input || !is_loop) shadows_.emplace(std::pair(body, name.text), port.parameters.back());
  }
  if (!repeats_input) {
    const std::string input_name = port.input ? pattern_[port.input].name : "";
    define(name, is_loop ? port.parameters[0] : port.input, is_loop ? bodies[0] : scope_);
    if (!input_name.empty()) pattern_.set_name(port.input, input_name);
  }
  parse_port_options(port);
  node.ports.push_back(std::move(port));
  return true;
}

bool MatchParser::accept_output_port(NodePattern& loop, size_t outer) {
  PortPattern* port = nullptr;
  if (starts_keyword(lexer_, "next") && lexer_.accept("next")) {
    const Token name = lexer_.expect(Token::Kind::Word, "the parameter of a carry or a condition");
    const Vars parameters{context_.look_up(name).var};
    const auto found = std::ranges::find(loop.ports, parameters, &PortPattern::parameters);
    if (found == loop.ports.end() || !has_result(found->role)) {
      lexer_.fail_at(name.location, str("'{}' is not a carry or a condition", name.text));
    }
    if (!found->results.empty()) lexer_.fail_at(name.location, str("'{}' already has a next value", name.text));
    lexer_.expect("=");
    port = &*found;
  } else if (const auto role = accept_role(lexer_, {Role::Stack, Role::Concat, Role::Last})) {
    port = &loop.ports.emplace_back(*role);
  } else {
    return false;
  }
  port->results = {parse_port_value()};
  if (gives_output(port->role) && lexer_.accept("->")) {
    port->output = pattern_.value();
    define(lexer_.expect(Token::Kind::Word, "the name of the loop's output"), port->output, outer);
  }
  if (has_axis(port->role)) parse_port_options(*port);
  return true;
}

void MatchParser::parse_loop(NodePattern& loop, size_t body) {
  if (!lexer_.accept("{")) return;
  const size_t outer = scope_;
  while (!lexer_.accept("}")) {
    if (ends_part(lexer_)) lexer_.expected("a port, a statement or '}'");
    if (accept_input_port(loop, {&body, 1})) continue;
    scope_ = body;
    if (!accept_output_port(loop, outer)) loop.bodies[0].push_back(parse_statement());
    scope_ = outer;
  }
}

Vars MatchParser::parse_branch(Vars& statements) {
  lexer_.expect("{");
  Vars results;
  while (!lexer_.accept("}")) {
    if (ends_part(lexer_)) lexer_.expected("a statement, 'return' or '}'");
    if (starts_keyword(lexer_, "return") && lexer_.accept("return")) {
      lexer_.each_item("}", [&] { results.push_back(parse_port_value()); });
      break;
    }
    statements.push_back(parse_statement());
  }
  return results;
}

void MatchParser::parse_if(NodePattern& branch, std::span<const size_t> bodies, const std::vector<Output>& outputs) {
  const size_t outer = scope_;
  std::vector<PortPattern> given(outputs.size(), {.role = Role::Branch, .results = Vars(2)});
  if (lexer_.accept("{")) {
    while (accept_input_port(branch, bodies)) {
    }
    for (size_t body = 0; body < 2; ++body) {
      const Location start = lexer_.peek().location;
      if (!lexer_.accept(body == 0 ? "then" : "else")) continue;
      scope_ = bodies[body];
      const Vars results = parse_branch(branch.bodies[body]);
      if (given.empty()) given.resize(results.size(), {.role = Role::Branch, .results = Vars(2)});
      if (!results.empty() && results.size() != given.size()) {
        lexer_.fail_at(start, str("expected {} results, one for each output, found {}", given.size(), results.size()));
      }
      for (size_t k = 0; k < results.size(); ++k) given[k].results[body] = results[k];
    }
    if (!lexer_.accept("}")) lexer_.expected("'invariant', 'then', 'else' or '}', in that order");
  }
  scope_ = outer;
  for (size_t k = 0; k < outputs.size(); ++k) given[k].output = define_output(outputs[k]);
  branch.ports.append_range(given);
}

}  // namespace regraft::rules
