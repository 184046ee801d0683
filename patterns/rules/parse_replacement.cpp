#include <algorithm>

#include "regraft/patterns/rules/parser.h"

namespace regraft::rules {
namespace {

using Operand = Replacement::Operand;
using Step = Replacement::Step;

class ReplacementParser {
 public:
  explicit ReplacementParser(Context& context) : context_(context), lexer_(context.lexer) {}

  Replacement parse() {
    // Making a step recurses into those that it reads.
    constexpr size_t kMaxSteps = 1000;
    const Location start = lexer_.peek().location;
    if (ends_part(lexer_)) lexer_.expected("a statement, such as y = x");
    while (!ends_part(lexer_)) {
      const auto role = accept_role(lexer_, {Role::Slice, Role::Stack, Role::Concat, Role::Last});
      role ? parse_port(*role) : parse_statement();
    }
    if (replacement_.steps.size() > kMaxSteps)
      lexer_.fail_at(start, str("a rule may make at most {} nodes", kMaxSteps));
    if (replacement_.results.empty()) {
      lexer_.fail_at(start, "this replaces nothing; expected a statement that names one of the pattern's results");
    }
    for (const auto& [name, definition] : definitions_) {
      if (!definition.is_needed) lexer_.fail_at(definition.location, str("'{}' is never used", name));
    }
    return std::move(replacement_);
  }

 private:
  struct Definition {
    Operand operand;
    Location location;
    bool is_needed = false;
  };

  void define(const Token& name, const Operand& operand) {
    if (name.is("_")) return;
    const auto matched = context_.names.find(name.text);
    const bool replaces = matched != context_.names.end();
    const auto [entry, is_new] = definitions_.try_emplace(name.text, Definition{operand, name.location, replaces});
    if (!is_new) context_.fail_defined_twice(name, entry->second.location);
    context_.new_names.insert(name.text);
    if (!replaces) return;
    const Bound& bound = matched->second;
    if (bound.sort != Sort::Value || !bound.is_defined) {
      lexer_.fail_at(name.location, str("'{}' cannot be replaced: it is {}", name.text,
                                        bound.sort == Sort::Value ? "an input of the pattern" : name_of(bound.sort)));
    }
    if (operand.expression && operand.expression->var == bound.var) {
      lexer_.fail_at(name.location, str("this replaces '{}' with itself", name.text));
    }
    replacement_.results.emplace_back(bound.var, operand);
  }

  void parse_statement() {
    std::vector<Token> names;
    std::map<size_t, StatedType> types;
    do {
      names.push_back(lexer_.expect(Token::Kind::Word, "a statement, such as y = x"));
      if (lexer_.accept(":")) types.emplace(names.size() - 1, parse_stated_type(context_));
    } while (lexer_.accept(","));
    if (lexer_.peek().is("(") && names.size() == 1) {
      lexer_.fail_at(names[0].location, str("expected the name of what this replaces: y = {}(...)", names[0].text));
    }
    lexer_.expect("=");
    if (std::ranges::all_of(names, [](const Token& name) { return name.is("_"); })) {
      lexer_.fail_at(names[0].location, "this is never used");
    }
    if (!types.empty() && !(starts_call() && lexer_.peek().text.contains("::"))) {
      lexer_.fail_at(names[0].location, "a type is stated only for an op of another domain; the others' are inferred");
    }
    if (names.size() == 1 && types.empty()) return define(names[0], parse_value());
    if (!starts_call()) lexer_.expected("an op with several outputs");
    const size_t step = parse_call(names.size());
    replacement_.steps[step].types = std::move(types);
    for (size_t k = 0; k < names.size(); ++k) define(names[k], {step, k});
  }

  // Ops start with a capital or a domain, and functions with neither.
  bool starts_call() {
    const Token& name = lexer_.peek();
    if (name.kind != Token::Kind::Word || name.text.empty()) return name.is("{");
    return lexer_.peek(1).is("(") && (name.text.contains("::") || (name.text[0] >= 'A' && name.text[0] <= 'Z'));
  }

  Operand parse_value() {
    if (starts_call()) return {parse_call(1)};
    const auto earlier = definitions_.find(lexer_.peek().text);
    if (lexer_.peek().kind == Token::Kind::Word && !lexer_.peek(1).is("(") && earlier != definitions_.end()) {
      lexer_.take();
      earlier->second.is_needed = true;
      return earlier->second.operand;
    }
    if (lexer_.peek().is("_")) lexer_.expected("a value");
    Expression value = parse_expression(context_);
    if (!fits(value.sort, Sort::Tensor) && value.sort != Sort::Ints) {
      const std::string hint = fits(value.sort, Sort::Float)
                                   ? str("; give it a type, as in constant(x, {})", value.text)
                               : value.sort == Sort::Values ? str("; write {}...", value.text)
                                                            : "";
      lexer_.fail_at(value.location, str("expected a value, but {} is {}{}", value.text, name_of(value.sort), hint));
    }
    return {.expression = std::move(value)};
  }

  const Bound& parse_name_of(Sort sort) {
    const Token name = lexer_.expect(Token::Kind::Word, "a variable");
    const Bound& bound = context_.look_up(name);
    if (bound.sort != sort) {
      lexer_.fail_at(name.location, str("expected {}, but {} is {}", name_of(sort), name.text, name_of(bound.sort)));
    }
    return bound;
  }

  void parse_attribute(Step& step, const Token& name, Sort sort) {
    Expression value =
        lexer_.accept("=") ? parse_expression(context_) : Expression{.sort = Sort::Bool, .literal = true};
    const Sort given = value.sort == Sort::Bool ? Sort::Int : value.sort;
    if (!fits(given, sort) || given == Sort::Values) {
      lexer_.fail_at(value.location, str("expected {} for {}, but {} is {}", name_of(sort), name.text, value.text,
                                         name_of(value.sort)));
    }
    if (has_attribute(step, name.text)) lexer_.fail_at(name.location, str("'{}' is given twice", name.text));
    step.attributes.emplace_back(name.text, std::move(value));
  }

  static bool has_attribute(const Step& step, Name name) {
    return std::ranges::contains(step.attributes, name, &std::pair<Name, Expression>::first);
  }

  void parse_argument(Step& step, std::span<const Name> ops, Interval& count) {
    const Location start = lexer_.peek().location;
    if (accept_double_star(lexer_)) {
      if (step.other_attributes) lexer_.fail_at(start, "'**' is given twice");
      step.other_attributes = parse_name_of(Sort::Attributes).var;
    } else if (lexer_.peek(1).is("=")) {
      const Token name = lexer_.expect(Token::Kind::Word, "an attribute's name");
      const Schema::AttributeSchema* schema = check_attribute(lexer_, ops, name);
      parse_attribute(step, name, schema ? sort_of(schema->example) : Sort::Any);
    } else if (lexer_.peek(1).is("...")) {
      step.operands.push_back({.expression = Expression{.sort = Sort::Values, .var = parse_name_of(Sort::Values).var}});
      lexer_.take();
      count.max = Interval().max;
    } else {
      step.operands.push_back(lexer_.accept("_") ? Operand() : parse_value());
      count = {count.min + 1, std::max(count.max, count.min + 1)};
    }
  }

  // The ops that the step may turn out to have. Empty means any.
  std::vector<Name> parse_ops(Step& step) {
    if (!lexer_.accept("{")) {
      if (lexer_.peek().is("Loop") || lexer_.peek().is("If")) {
        lexer_.fail_at(lexer_.peek().location,
                       "a rule cannot make a Loop or an If; it can add ports to a matched Loop");
      }
      step.op = parse_op(lexer_);
      return {step.op};
    }
    const Location start = lexer_.peek().location;
    const Bound& bound = parse_name_of(Sort::String);
    if (!bound.is_op_name) lexer_.fail_at(start, "expected a name that the pattern gives to an op, as in {f: Relu}");
    step.op_name = bound.var;
    lexer_.expect("}");
    const auto names_it = [&](const Variable& variable) { return variable.node.op_name == bound.var; };
    return std::ranges::find_if(context_.pattern.variables(), names_it)->node.ops;
  }

  size_t parse_call(size_t output_count) {
    const Lexer::Nesting nesting(lexer_);
    const Location start = lexer_.peek().location;
    Step step{.output_count = output_count};
    const std::vector<Name> ops = parse_ops(step);
    Interval operand_count{0, 0};
    lexer_.expect("(");
    lexer_.each_item(")", [&] { parse_argument(step, ops, operand_count); });
    const auto outputs = static_cast<int64_t>(output_count);
    for (const Name op : ops) {
      check_counts(lexer_, start, op, operand_count, {outputs, outputs});
      const Schema* schema = find_schema(op);
      if (!schema || step.other_attributes) continue;
      for (const Schema::AttributeSchema& attribute : schema->attributes) {
        if (!attribute.is_required || has_attribute(step, attribute.name)) continue;
        lexer_.fail_at(start, str("{} needs the attribute '{}'", op, attribute.name));
      }
    }
    return add(std::move(step));
  }

  size_t add(Step step) {
    replacement_.steps.push_back(std::move(step));
    return replacement_.steps.size() - 1;
  }

  // The one that holds or gives the value to be replaced, or else the pattern's only one.
  Var loop_for(Role role, const Token& name) const {
    const Pattern& pattern = context_.pattern;
    const auto is_loop = [&](Var var) { return var && std::ranges::contains(pattern[var].node.ops, Name("Loop")); };
    if (const auto matched = context_.names.find(name.text); matched != context_.names.end()) {
      const Var owner = context_.owners[matched->second.scope];
      if (role == Role::Slice && !is_loop(owner)) {
        lexer_.fail_at(name.location, str("a slice cannot replace '{}', which is not in a Loop's body", name.text));
      }
      const Var loop = role == Role::Slice ? owner : pattern[matched->second.var].producer;
      if (is_loop(loop)) return loop;
    }
    Vars loops = context_.owners;
    std::erase_if(loops, [&](Var var) { return !is_loop(var); });
    if (loops.size() != 1) {
      lexer_.fail_at(name.location, str("a new port needs one Loop in the pattern, which has {}", loops.size()));
    }
    return loops[0];
  }

  void parse_port(Role role) {
    Step step{.operands = {parse_value()}, .role = role};
    lexer_.expect("->");
    const Token name = lexer_.expect(Token::Kind::Word, "a name");
    step.loop = loop_for(role, name);
    while (const auto option = accept_port_option(lexer_, role)) parse_attribute(step, *option, Sort::Int);
    define(name, {add(std::move(step))});
  }

  Context& context_;
  Lexer& lexer_;
  Replacement replacement_;
  std::map<std::string, Definition> definitions_;
};

}  // namespace

Replacement parse_replacement(Context& context) { return ReplacementParser(context).parse(); }

}  // namespace regraft::rules
