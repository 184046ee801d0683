#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "regraft/core/infer.h"
#include "regraft/core/op.h"
#include "regraft/core/schema/schema.h"
#include "regraft/core/text/literals.h"
#include "regraft/core/text/text.h"
#include "regraft/core/verify.h"

namespace regraft {
namespace {

using Kind = Token::Kind;

// A name being defined: `x: f32[4] @{...}`.
struct Definition {
  Token token;
  Type type;
  Metadata metadata;
  std::string name;
};

struct Scope {
  Graph& graph;
  const Scope* outer = nullptr;
  std::unordered_map<std::string, Value*> values;
};

struct InputPort {
  PortSpec spec;
  Value* input = nullptr;
  Definition parameter;
};

// What follows @: the annotated thing's name, under the key "name", and its metadata.
struct Annotation {
  std::optional<std::string> name;
  Metadata metadata;
};

class Parser {
 public:
  explicit Parser(Lexer lexer) : lexer_(std::move(lexer)) {}

  Model parse() {
    Model model;
    while (lexer_.accept("opset")) {
      const std::string domain = lexer_.peek().kind == Kind::String ? lexer_.take().text : "";
      model.opsets[domain] = parse_integer(lexer_);
    }
    model.metadata = parse_annotation().metadata;
    if (!lexer_.accept("graph")) lexer_.expected("'opset' or 'graph'");
    Scope scope{*model.graph};
    parse_own_interface(scope);
    if (!lexer_.at_end()) lexer_.expected("the end of the text");
    return model;
  }

 private:
  Annotation parse_annotation() {
    Annotation annotation;
    if (!lexer_.accept("@")) return annotation;
    lexer_.expect("{");
    lexer_.each_item("}", [&] {
      const bool is_name = lexer_.accept("name");
      std::string key = is_name ? "" : lexer_.expect(Kind::String, "'name' or a key in quotes").text;
      lexer_.expect("=");
      std::string text = lexer_.expect(Kind::String, "a string").text;
      if (is_name) {
        annotation.name = std::move(text);
      } else {
        annotation.metadata.emplace_back(std::move(key), std::move(text));
      }
    });
    return annotation;
  }

  template <class Annotated>
  void annotate(Annotated& annotated) {
    Annotation annotation = parse_annotation();
    annotated.name = annotation.name.value_or("");
    annotated.metadata = std::move(annotation.metadata);
  }

  Definition parse_definition() {
    Definition definition{lexer_.expect(Kind::Word, "a name")};
    if (lexer_.accept(":")) definition.type = parse_type(lexer_);
    Annotation annotation = parse_annotation();
    definition.metadata = std::move(annotation.metadata);
    definition.name = annotation.name.value_or(definition.token.is("_") ? "" : definition.token.text);
    return definition;
  }

  void define(Scope& scope, const Definition& definition, Value* value) {
    value->name = definition.name;
    value->metadata = definition.metadata;
    if (!definition.token.is("_") && !scope.values.emplace(definition.token.text, value).second) {
      lexer_.fail_at(definition.token.location, str("'{}' is defined twice", definition.token.text));
    }
  }

  Value* look_up(const Scope& scope, const Token& name) const {
    if (const auto found = scope.values.find(name.text); found != scope.values.end()) return found->second;
    for (const Scope* outer = scope.outer; outer; outer = outer->outer) {
      if (!outer->values.contains(name.text)) continue;
      lexer_.fail_at(name.location, str("'{0}' is outside this body; give it a port: invariant {0} -> {0}", name.text));
    }
    const auto known = std::ranges::to<Strings>(std::views::keys(scope.values));
    lexer_.fail_at(name.location, str("'{}' is not defined{}", name.text, suggestion(name.text, known)));
  }

  bool starts_call() { return lexer_.peek().kind == Kind::Word && lexer_.peek(1).is("("); }

  Value* parse_value(Scope& scope) {
    if (starts_tensor(lexer_)) return scope.graph.add_constant(parse_tensor(lexer_));
    if (lexer_.accept("[")) {
      Ints list;
      lexer_.each_item("]", [&] { list.push_back(parse_integer(lexer_)); });
      return scope.graph.add_constant(Tensor::list(list));
    }
    if (starts_call()) return parse_call(scope, {}, true).output();
    if (lexer_.peek().is("_")) lexer_.expected("a value");
    return look_up(scope, lexer_.expect(Kind::Word, "a name, an op, or a constant such as f32{1} or [0, -1]"));
  }

  Value* parse_optional_value(Scope& scope) { return lexer_.accept("_") ? nullptr : parse_value(scope); }

  Node& parse_call(Scope& scope, const std::vector<Definition>& outputs, bool is_nested) {
    const Lexer::Nesting nesting(lexer_);
    const Token op = lexer_.take();
    const bool has_ports = op.text == "Loop" || op.text == "If";
    if (!op.text.contains("::") && !is_known_op(op.text)) {
      lexer_.fail_at(op.location, str("unknown op '{}'{}", op.text, suggestion(op.text, schema_names())));
    }
    if (has_ports && is_nested) lexer_.fail_at(op.location, str("a {} needs a statement of its own", op.text));
    Values operands;
    Attributes attributes;
    lexer_.expect("(");
    lexer_.each_item(")", [&] {
      if (!lexer_.peek(1).is("=")) return operands.push_back(parse_optional_value(scope));
      const Token name = lexer_.expect(Kind::Word, "an attribute's name");
      if (attributes.has(name.text)) lexer_.fail_at(name.location, str("'{}' is given twice", name.text));
      lexer_.take();
      attributes.set(name.text, parse_attribute(lexer_));
    });
    if (op.text == "Loop" && operands.empty()) operands.push_back(nullptr);
    const size_t output_count = has_ports ? 0 : is_nested ? 1 : outputs.size();
    Node& node = scope.graph.add_node(op.text, operands, with_defaults(op.text, std::move(attributes)), output_count);
    annotate(node);
    if (has_ports || (!is_nested && lexer_.peek().is("{"))) parse_bodies(scope, node, outputs);
    try {
      if (node.outputs().size() != (is_nested ? 1 : outputs.size())) {
        fail("its ports give {} outputs, but {} are named", node.outputs().size(), outputs.size());
      }
      if (node.is("Constant")) node.attribute<Tensor>("value");
      check_against_schema(node);
    } catch (const Error& error) {
      lexer_.fail_at(op.location, str("{}: {}", op.text, error.what()));
    }
    return node;
  }

  void parse_statement(Scope& scope) {
    std::vector<Definition> outputs;
    if (!starts_call()) {
      do {
        outputs.push_back(parse_definition());
      } while (lexer_.accept(","));
      lexer_.expect("=");
    }
    const Location start = lexer_.peek().location;
    if (starts_call()) {
      const Node& node = parse_call(scope, outputs, false);
      for (size_t k = 0; k < outputs.size(); ++k) {
        if (takes_declared_types(node)) node.output(k)->declared = outputs[k].type;
        define(scope, outputs[k], node.output(k));
      }
    } else if (starts_tensor(lexer_) || lexer_.peek().is("[")) {
      if (outputs.size() != 1) lexer_.fail_at(start, "a constant is one value");
      Value* constant = parse_value(scope);
      annotate(*constant->producer());
      define(scope, outputs[0], constant);
    } else {
      lexer_.expected("an op or a constant");
    }
  }

  // A statement goes on with one of these, and a keyword never does.
  bool starts_keyword(std::string_view keyword) {
    const Token& next = lexer_.peek(1);
    return lexer_.peek().is(keyword) && !next.is("=") && !next.is(",") && !next.is(":") && !next.is("@");
  }

  void parse_statements(Scope& scope, std::initializer_list<std::string_view> enders) {
    const auto ends = [&](std::string_view keyword) { return starts_keyword(keyword); };
    while (!lexer_.peek().is("}") && !std::ranges::any_of(enders, ends)) {
      if (lexer_.peek().kind != Kind::Word) lexer_.expected("a statement or '}'");
      parse_statement(scope);
    }
  }

  template <class ParseResult>
  void parse_return(ParseResult parse_result) {
    lexer_.expect("return");
    if (lexer_.accept("}")) return;
    do {
      parse_result();
    } while (lexer_.accept(","));
    lexer_.expect("}");
  }

  // (inputs) { statements return outputs }
  void parse_own_interface(Scope& scope) {
    lexer_.expect("(");
    lexer_.each_item(")", [&] {
      const Definition input = parse_definition();
      const auto default_value = lexer_.accept("=") ? std::optional(parse_tensor(lexer_)) : std::nullopt;
      define(scope, input, scope.graph.add_input({}, input.type, default_value));
    });
    annotate(scope.graph);
    lexer_.expect("{");
    parse_statements(scope, {"return"});
    parse_return([&] {
      Value* value = parse_value(scope);
      std::string name = lexer_.accept("as") ? lexer_.expect(Kind::Word, "the output's name").text : value->name;
      if (name.empty()) name = str("output{}", scope.graph.outputs().size());
      const Type declared = lexer_.accept(":") ? parse_type(lexer_) : Type();
      scope.graph.add_output(name, value, declared, parse_annotation().metadata);
    });
  }

  // `in 2` and `out 0` only tell the reader a port's position.
  void skip_position(std::string_view direction) {
    if (!lexer_.peek().is(direction) || lexer_.peek(1).kind != Kind::Number) return;
    lexer_.take();
    lexer_.take();
  }

  std::optional<Role> take_role(std::initializer_list<Role> roles) {
    for (const Role role : roles) {
      if (starts_keyword(name_of(role)) && lexer_.accept(name_of(role))) return role;
    }
    return std::nullopt;
  }

  std::vector<InputPort> parse_input_ports(Scope& outer, const Node& node) {
    using enum Role;
    std::vector<InputPort> ports;
    while (true) {
      skip_position("in");
      const Location start = lexer_.peek().location;
      const auto role = take_role({Iteration, Condition, Carry, Slice, Invariant});
      if (!role) return ports;
      if (*role != Invariant && !node.is("Loop"))
        lexer_.fail_at(start, str("only a Loop has {} ports", name_of(*role)));
      Value* input = *role == Iteration   ? nullptr
                     : *role == Condition ? parse_optional_value(outer)
                                          : parse_value(outer);
      lexer_.expect("->");
      Definition parameter = parse_definition();
      ports.push_back({parse_port_options(lexer_, *role), input, std::move(parameter)});
    }
  }

  void parse_bodies(Scope& outer, Node& node, const std::vector<Definition>& outputs) {
    lexer_.expect("{");
    const std::vector<InputPort> inputs = parse_input_ports(outer, node);
    // What feeds the ports was read, and so placed, after the node.
    node.graph().move_to_end(node);
    if (node.is("Loop")) {
      node.add_body("body");
    } else if (node.is("If")) {
      node.add_body("then");
      node.add_body("else");
    } else {
      lexer_.expect("bodies");
      do {
        node.add_body(lexer_.expect(Kind::Word, "a body's name").text);
      } while (lexer_.accept(","));
    }
    std::vector<Scope> scopes;
    for (const auto& body : node.bodies()) scopes.push_back({*body, &outer});
    for (const InputPort& input : inputs) {
      const Port& port = node.add_port(input.spec, input.input);
      for (size_t k = 0; k < scopes.size(); ++k) define(scopes[k], input.parameter, port.parameter(k));
    }
    if (node.is("Loop")) return parse_loop_body(scopes[0], node, outputs);
    for (size_t k = 0; node.is("If") && k < outputs.size(); ++k) node.add_port({Role::Branch});
    for (Scope& scope : scopes) {
      if (lexer_.peek().text != scope.graph.role()) lexer_.expected(str("'{}'", scope.graph.role()));
      lexer_.take();
      node.is("If") ? parse_branch(scope) : parse_own_interface(scope);
    }
    lexer_.expect("}");
  }

  void parse_branch(Scope& scope) {
    annotate(scope.graph);
    lexer_.expect("{");
    parse_statements(scope, {"return"});
    const Location start = lexer_.peek().location;
    Values values;
    parse_return([&] { values.push_back(parse_value(scope)); });
    const std::vector<Use*> results = scope.graph.results();
    if (values.size() != results.size()) {
      lexer_.fail_at(start, str("expected {} results, one for each output, found {}", results.size(), values.size()));
    }
    for (size_t k = 0; k < values.size(); ++k) results[k]->set(values[k]);
  }

  Port& parse_back_edge(Scope& scope) {
    const Token name = lexer_.expect(Kind::Word, "the parameter of a carry or a condition");
    Port* port = look_up(scope, name)->port();
    if (!port || &port->node() != scope.graph.owner() || !has_result(port->role())) {
      lexer_.fail_at(name.location, str("'{}' is not a carry or a condition", name.text));
    }
    if (port->result()) lexer_.fail_at(name.location, str("'{}' already has a next value", name.text));
    lexer_.expect("=");
    port->result_uses()[0]->set(parse_value(scope));
    return *port;
  }

  void parse_loop_body(Scope& scope, Node& loop, const std::vector<Definition>& outputs) {
    if (lexer_.peek().is("body") && lexer_.peek(1).is("@") && lexer_.accept("body")) annotate(scope.graph);
    parse_statements(scope, {"out", "next", "stack", "concat", "last"});
    while (!lexer_.peek().is("}")) {
      skip_position("out");
      const Port* port = lexer_.accept("next") ? &parse_back_edge(scope) : nullptr;
      if (port && !port->output()) continue;
      const auto role = port ? Role::Carry : take_role({Role::Stack, Role::Concat, Role::Last});
      if (!role) lexer_.expected("'next', 'stack', 'concat', 'last' or '}'");
      Value* result = port ? nullptr : parse_value(scope);
      lexer_.expect("->");
      const Token name = lexer_.expect(Kind::Word, "the name of the loop's output");
      if (!port) {
        port = &loop.add_port(parse_port_options(lexer_, *role));
        port->result_uses()[0]->set(result);
      }
      const size_t index = std::ranges::find(loop.outputs(), port->output()) - loop.outputs().begin();
      if (index >= outputs.size() || outputs[index].token.text != name.text) {
        lexer_.fail_at(name.location, str("expected '{}' as output {} before the '=': the carries come first, in order",
                                          name.text, index));
      }
    }
    for (const Port* port : loop.ports()) {
      if (has_result(port->role()) && !port->result()) lexer_.expected(str("'next {} = ...'", port->parameter()->name));
    }
    lexer_.take();
  }

  Lexer lexer_;
};

}  // namespace

Model parse_model(std::string_view text, std::string file, int first_line) {
  const std::string place = str("{}:{}:1", file, first_line);
  Model model = Parser(Lexer(text, std::move(file), first_line)).parse();
  try {
    verify(*model.graph);
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  }
  infer(*model.graph);
  return model;
}

}  // namespace regraft
