#include <algorithm>

#include "regraft/core/text/literals.h"
#include "regraft/core/text/spell.h"
#include "regraft/patterns/bindings.h"
#include "regraft/patterns/rules/match_parser.h"

namespace regraft::rules {
namespace {

using Kind = Variable::Kind;

Interval count_of(const Pattern& pattern, const Vars& vars) {
  Interval count{0, 0};
  int64_t singles = 0;
  for (const Var var : vars) {
    if (pattern[var].kind == Kind::Values) {
      count.max = Interval().max;
    } else {
      ++singles;
      if (pattern[var].presence != Presence::Absent) count = {singles, std::max(count.max, singles)};
    }
  }
  return count;
}

}  // namespace

void parse_match(Context& context) { MatchParser(context).parse(); }

void MatchParser::parse() {
  if (ends_part(lexer_)) lexer_.expected("a pattern");
  while (!ends_part(lexer_)) parse_statement();
  for (const auto& [name, location] : unread_) lexer_.fail_at(location, str("no op of the pattern reads '{}'", name));
}

Var MatchParser::read(const Token& name, Sort sort, Kind kind) {
  const auto shadow = shadows_.find({scope_, name.text});
  if (shadow != shadows_.end() && kind == Kind::Value) return shadow->second;
  unread_.erase(name.text);
  const auto [entry, is_new] = context_.names.try_emplace(name.text, Bound{{}, sort, name.location, scope_});
  Bound& bound = entry->second;
  if (is_new) {
    bound.var = kind == Kind::Value        ? pattern_.value(name.text)
                : kind == Kind::Values     ? pattern_.values(name.text)
                : kind == Kind::Attribute  ? pattern_.attribute(name.text)
                : kind == Kind::Attributes ? pattern_.attributes(name.text)
                                           : pattern_.dim(name.text);
  }
  const Kind earlier = pattern_[bound.var].kind;
  if (earlier != kind || (bound.sort != sort && bound.sort != Sort::Any && sort != Sort::Any)) {
    const auto noun = [](Kind of, Sort with) {
      if (of != Kind::Attribute || with == Sort::Any) return std::string(of == Kind::Dim ? "a size" : name_of(with));
      return str("an attribute ({})", name_of(with));
    };
    lexer_.fail_at(name.location, str("'{}' is used here as {}\n{}: note: and here as {}", name.text, noun(kind, sort),
                                      lexer_.place(bound.location), noun(earlier, bound.sort)));
  }
  if ((kind == Kind::Value || kind == Kind::Values) && bound.scope != scope_) {
    lexer_.fail_at(name.location,
                   str("'{0}' belongs to another graph; a body needs a port for it: invariant {0} -> {0}", name.text));
  }
  return bound.var;
}

void MatchParser::define(const Token& name, Var var, size_t scope) {
  if (name.is("_") || name.is("...")) return;
  const Sort sort = pattern_[var].kind == Kind::Values ? Sort::Values : Sort::Value;
  const auto [entry, is_new] = context_.names.try_emplace(name.text, Bound{var, sort, name.location, scope, true});
  if (!is_new) context_.fail_defined_twice(name, entry->second.location);
  pattern_.set_name(var, name.text);
}

Var MatchParser::define_output(const Output& output) {
  const Var var = output.is_run ? pattern_.values() : pattern_.value();
  define(output.name, var, scope_);
  if (output.type) require_type(var, *output.type);
  return var;
}

std::vector<MatchParser::Output> MatchParser::parse_outputs() {
  const auto follows = [&](std::string_view mark) { return lexer_.peek(1).is(mark); };
  const bool is_named =
      lexer_.peek().kind == Token::Kind::Word && std::ranges::any_of(std::array{"=", ",", ":", "..."}, follows);
  if (!is_named && !lexer_.peek().is("...")) return {};
  std::vector<Output> outputs;
  do {
    Output output{lexer_.peek().is("...") ? lexer_.take() : lexer_.expect(Token::Kind::Word, "a name")};
    output.is_run = output.name.is("...") || lexer_.accept("...");
    if (!output.is_run && lexer_.accept(":")) output.type = parse_type_pattern();
    outputs.push_back(std::move(output));
  } while (!outputs.back().is_run && lexer_.accept(","));
  lexer_.expect("=");
  return outputs;
}

Var MatchParser::parse_statement() {
  const std::vector<Output> outputs = parse_outputs();
  const Location start = lexer_.peek().location;
  Var value;
  if (starts_call()) {
    Call call = parse_call();
    if (call.has_ports() && !call.is_optional) return parse_bodies(std::move(call), outputs);
    if (!call.is_optional && !lexer_.peek().is("|")) {
      for (const Output& output : outputs) call.node.outputs.push_back(define_output(output));
      if (outputs.empty()) call.node.outputs.push_back(pattern_.values());
      return finish(std::move(call));
    }
    value = finish_nested(std::move(call));
  } else if (outputs.empty()) {
    lexer_.expected("a statement, such as y = Relu(x)");
  }
  const bool is_constant = !value && (starts_tensor(lexer_) || starts_number(lexer_) || lexer_.peek().is("["));
  const bool is_lone = !value && !is_constant && !lexer_.peek().is("(") && !lexer_.peek(1).is("|");
  if (is_lone) lexer_.expected("an op or a constant");
  value = parse_choice(value);
  if (outputs.empty()) return value;
  if (outputs.size() > 1 || outputs[0].is_run) lexer_.fail_at(start, "a constant or a choice is one value");
  if (!pattern_[value].name.empty()) lexer_.fail_at(start, "expected an op or a constant");
  define(outputs[0].name, value, scope_);
  if (outputs[0].type) require_type(value, *outputs[0].type);
  if (pattern_.sources(value).empty()) unread_.emplace(outputs[0].name.text, outputs[0].name.location);
  return value;
}

Var MatchParser::parse_choice(Var first) {
  const Lexer::Nesting nesting(lexer_);
  Vars options{first ? first : parse_term()};
  while (lexer_.accept("|")) options.push_back(parse_term());
  return options.size() == 1 ? options[0] : pattern_.either(std::move(options));
}

Var MatchParser::parse_term() {
  if (starts_call()) return finish_nested(parse_call());
  if (starts_tensor(lexer_)) return pattern_.constant(parse_tensor(lexer_));
  if (lexer_.accept("_")) return pattern_.absent();
  if (lexer_.accept("[")) {
    Ints list;
    lexer_.each_item("]", [&] { list.push_back(parse_integer(lexer_)); });
    return pattern_.constant(Tensor::list(list));
  }
  if (starts_number(lexer_)) {
    const Location start = lexer_.peek().location;
    const Datum number = converted(parse_number(lexer_), Sort::Float);
    if (std::holds_alternative<Unknown>(number)) lexer_.fail_at(start, "an integer this large needs a type: i64{...}");
    return pattern_.scalar(number_of(number));
  }
  if (!lexer_.accept("(")) return parse_variable();
  const Var inner = parse_choice();
  lexer_.expect(")");
  return inner;
}

Var MatchParser::parse_variable() {
  if (ends_part(lexer_) && lexer_.peek().starts_line) lexer_.expected("a variable, an op or a constant");
  const Var var = read(lexer_.expect(Token::Kind::Word, "a variable, an op or a constant"), Sort::Value, Kind::Value);
  if (lexer_.accept("?")) pattern_.allow_absent(var);
  if (!lexer_.accept(":")) return var;
  // The type is a demand of this place, not of the variable in other alternatives.
  const Var typed = pattern_.either({var});
  require_type(typed, parse_type_pattern());
  return typed;
}

bool MatchParser::starts_call() {
  if (lexer_.peek().kind != Token::Kind::Word) return lexer_.peek().is("{");
  return lexer_.peek(1).is("(") || (lexer_.peek(1).is("?") && lexer_.peek(2).is("("));
}

void MatchParser::parse_ops(NodePattern& node) {
  if (!lexer_.accept("{")) return node.ops.push_back(parse_op(lexer_));
  if (lexer_.peek(1).is(":")) {
    const Token name = lexer_.expect(Token::Kind::Word, "a name for the op");
    node.op_name = read(name, Sort::String, Kind::Attribute);
    context_.names.at(name.text).is_op_name = true;
    lexer_.take();
  }
  if (!lexer_.accept("*")) {
    do {
      if (lexer_.peek().is("Loop") || lexer_.peek().is("If")) lexer_.expected("an op without bodies");
      node.ops.push_back(parse_op(lexer_));
    } while (lexer_.accept("|"));
  }
  lexer_.expect("}");
}

MatchParser::Call MatchParser::parse_call() {
  Call call{.location = lexer_.peek().location};
  parse_ops(call.node);
  call.is_optional = lexer_.accept("?");
  lexer_.expect("(");
  lexer_.each_item(")", [&] { parse_argument(call.node); });
  return call;
}

void MatchParser::parse_argument(NodePattern& node) {
  const Location start = lexer_.peek().location;
  if (accept_double_star(lexer_)) {
    if (node.other_attributes) lexer_.fail_at(start, "'**' is given twice");
    node.other_attributes = lexer_.peek().kind == Token::Kind::Word
                                ? read(lexer_.take(), Sort::Attributes, Kind::Attributes)
                                : pattern_.attributes();
  } else if (lexer_.accept("...")) {
    node.operands.push_back(pattern_.values());
  } else if (lexer_.peek(1).is("...")) {
    node.operands.push_back(read(lexer_.expect(Token::Kind::Word, "a name"), Sort::Values, Kind::Values));
    lexer_.take();
  } else if (lexer_.peek(1).is("=")) {
    const Token name = lexer_.expect(Token::Kind::Word, "an attribute's name");
    if (std::ranges::contains(node.attributes, Name(name.text), &AttributePatterns::value_type::first)) {
      lexer_.fail_at(start, str("'{}' is given twice", name.text));
    }
    lexer_.take();
    node.attributes.emplace_back(name.text, parse_attribute_pattern(node.ops, name));
  } else {
    node.operands.push_back(parse_choice());
  }
}

Var MatchParser::parse_attribute_pattern(std::span<const Name> ops, const Token& name) {
  const Schema::AttributeSchema* schema = check_attribute(lexer_, ops, name);
  const Sort sort = schema ? sort_of(schema->example) : Sort::Any;
  if (lexer_.accept("_")) return pattern_.attribute({}, Presence::Absent);
  if (!starts_attribute(lexer_)) return parse_attribute_variable(sort);
  const Location start = lexer_.peek().location;
  Attributes written{{name.text, parse_attribute(lexer_)}};
  for (const Name op : ops) written = with_defaults(op, std::move(written));
  const Attribute& literal = *written.find(name.text);
  if (sort != Sort::Any && sort_of(literal) != sort) {
    lexer_.fail_at(start, str("expected {} for {}, found {}", name_of(sort), name.text, show(literal)));
  }
  return pattern_.literal(literal);
}

Var MatchParser::parse_attribute_variable(Sort sort) {
  const Var var = read(lexer_.expect(Token::Kind::Word, "a variable or a literal"), sort, Kind::Attribute);
  if (lexer_.accept("?")) pattern_.allow_absent(var);
  return var;
}

MatchParser::TypePattern MatchParser::parse_type_pattern() {
  const auto element = element_type_named(lexer_.peek().text);
  if (!element) {
    const Location start = lexer_.peek().location;
    const Type type = parse_type(lexer_);
    if (!type.identical(type.without_shape())) lexer_.fail_at(start, "only a tensor's shape can be matched; write [*]");
    return {type};
  }
  lexer_.take();
  TypePattern wanted{Type::tensor(*element), Vars()};
  if (!lexer_.accept("[")) return wanted;
  if (lexer_.accept("*")) {
    lexer_.expect("]");
    return {wanted.type};
  }
  lexer_.each_item("]", [&] { wanted.shape->push_back(parse_size_pattern()); });
  return wanted;
}

Var MatchParser::parse_size_pattern() {
  if (lexer_.accept("?")) return {};
  if (lexer_.peek().kind != Token::Kind::Number) {
    return read(lexer_.expect(Token::Kind::Word, "a size, a variable or '?'"), Sort::Int, Kind::Dim);
  }
  const int64_t size = parse_integer(lexer_);
  const Var var = pattern_.dim();
  pattern_.require(var, {std::to_string(size), [size](const Binding& found) { return std::get<Dim>(found) == size; }});
  return var;
}

void MatchParser::require_type(Var value, const TypePattern& wanted) {
  const Type& type = wanted.type;
  if (type.kind == Type::Kind::Unknown) return;
  const std::string description = !type.is_tensor()        ? spell(type)
                                  : is_known(type.element) ? std::string(name_of(type.element))
                                                           : "a tensor";
  pattern_.require(value, description, [type](const Value& found) {
    if (type.is_tensor() && !is_known(type.element)) return found.type().is_tensor();
    return found.type().without_shape().identical(type);
  });
  if (wanted.shape) pattern_.require_shape(value, *wanted.shape);
}

Var MatchParser::finish(Call call) {
  for (const Name op : call.node.ops) {
    check_counts(lexer_, call.location, op, count_of(pattern_, call.node.operands),
                 count_of(pattern_, call.node.outputs));
  }
  try {
    return pattern_.node(std::move(call.node));
  } catch (const Error& error) {
    lexer_.fail_at(call.location, error.what());
  }
}

Var MatchParser::finish_nested(Call call) {
  if (call.has_ports()) lexer_.fail_at(call.location, str("a {} needs a statement of its own", call.node.ops[0]));
  const Vars& operands = call.node.operands;
  const Var skipped = call.is_optional && !operands.empty() ? operands[0] : Var();
  if (call.is_optional && (!skipped || pattern_[skipped].kind != Kind::Value)) {
    lexer_.fail_at(call.location, "an optional op needs a first operand to stand for it");
  }
  const Var output = pattern_.value();
  call.node.outputs = {output};
  finish(std::move(call));
  return skipped ? pattern_.either({output, skipped}) : output;
}

}  // namespace regraft::rules
