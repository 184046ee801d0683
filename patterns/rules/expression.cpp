#include "regraft/patterns/rules/expression.h"

#include <algorithm>
#include <array>

#include "regraft/core/text/spell.h"
#include "regraft/patterns/bindings.h"
#include "regraft/patterns/numbers.h"

namespace regraft::rules {
namespace {

template <class T>
bool is(const Datum& datum) {
  return std::holds_alternative<T>(datum);
}

bool is_missing(const Datum& datum) { return is<Unknown>(datum) || is<Absent>(datum); }

Datum datum_of(const Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute)) return Dim(*number);
  if (const auto* number = std::get_if<float>(&attribute)) return *number;
  if (const auto* list = std::get_if<Ints>(&attribute)) return to_shape(*list);
  if (const auto* list = std::get_if<Floats>(&attribute)) return Doubles(list->begin(), list->end());
  return attribute;
}

Datum datum_of(const Binding& binding) {
  if (const auto* value = std::get_if<Value*>(&binding)) return *value;
  if (const auto* attribute = std::get_if<Attribute>(&binding)) return datum_of(*attribute);
  if (const auto* dim = std::get_if<Dim>(&binding)) return *dim;
  if (const auto* values = std::get_if<Values>(&binding)) return *values;
  return Absent();
}

std::optional<double> exact_double(const Dim& dim) {
  constexpr int64_t kLimit = int64_t{1} << 53;
  const auto number = dim.constant();
  return number && Interval{-kLimit, kLimit}.contains(*number) ? std::optional<double>(*number) : std::nullopt;
}

Datum converted_value(Value* value, Sort sort) {
  if (sort == Sort::Value) return value;
  if (sort == Sort::Shape && value->type().is_tensor() && value->shape()) return *value->shape();
  if (sort == Sort::Tensor && value->constant()) return Attribute(*value->constant());
  if (sort == Sort::ElementType && value->type().is_tensor() && is_known(value->element_type())) {
    return Dim(static_cast<int64_t>(value->element_type()));
  }
  return Unknown();
}

Datum to_doubles(const Shape& list) {
  Doubles numbers;
  for (const Dim& item : list) {
    if (!exact_double(item)) return Unknown();
    numbers.push_back(*exact_double(item));
  }
  return numbers;
}

bool has_sort(const Datum& datum, Sort sort) {
  switch (sort) {
    case Sort::Any: return !is_missing(datum);
    case Sort::Bool: return is<bool>(datum);
    case Sort::Int:
    case Sort::ElementType: return is<Dim>(datum);
    case Sort::Float: return is<float>(datum) || is<double>(datum);
    case Sort::Ints:
    case Sort::Shape: return is<Shape>(datum);
    case Sort::Floats: return is<Doubles>(datum);
    case Sort::Values: return is<Values>(datum);
    default: return is<Attribute>(datum) && sort_of(std::get<Attribute>(datum)) == sort;
  }
}

Datum evaluate_list(const Expression& list, const Match& match) {
  Shape ints;
  Doubles floats;
  Strings strings;
  const Sort sort = list.sort == Sort::Ints ? Sort::Int : list.sort == Sort::Floats ? Sort::Float : Sort::String;
  for (const Expression& argument : list.arguments) {
    const Datum item = converted(evaluate(argument, match), sort);
    if (is<Unknown>(item)) return item;
    if (sort == Sort::Int) ints.push_back(std::get<Dim>(item));
    if (sort == Sort::Float) floats.push_back(number_of(item));
    if (sort == Sort::String) strings.push_back(std::get<std::string>(std::get<Attribute>(item)));
  }
  return sort == Sort::Int ? Datum(ints) : sort == Sort::Float ? Datum(floats) : Datum(Attribute(strings));
}

Datum evaluate_call(const Expression& call, const Match& match) {
  constexpr size_t kMaxArguments = 2;
  const size_t count = call.arguments.size();
  std::array<Datum, kMaxArguments> given;
  for (size_t k = 0; k < count; ++k) given.at(k) = evaluate(call.arguments[k], match);
  for (size_t k = 0; k < count; ++k) {
    if (call.arguments[k].is_literal() && is<double>(given[k]) && is<float>(given[1 - k])) {
      given[k] = nearest_f32(std::get<double>(given[k]));
    }
  }
  for (const Function* function : call.overloads) {
    std::array<Datum, kMaxArguments> taken;
    const std::span arguments(taken.data(), count);
    for (size_t k = 0; k < count; ++k) {
      taken[k] = function->sees_unknowns ? given[k] : converted(given[k], function->parameters[k]);
    }
    if (!function->sees_unknowns && std::ranges::any_of(arguments, is<Unknown>)) continue;
    try {
      return function->apply(arguments);
    } catch (const Error&) {
      return Unknown();
    }
  }
  return Unknown();
}

std::string show_datum(const Datum& datum, Sort sort) {
  if (is_missing(datum)) return is<Absent>(datum) ? "absent" : "unknown";
  if (const auto* truth = std::get_if<bool>(&datum)) return *truth ? "true" : "false";
  if (const auto* dim = std::get_if<Dim>(&datum)) {
    const auto type = static_cast<ElementType>(dim->constant().value_or(0));
    return sort == Sort::ElementType && is_known(type) ? std::string(name_of(type)) : dim->to_string();
  }
  if (const auto* number = std::get_if<double>(&datum)) return str("{}", *number);
  if (const auto* list = std::get_if<Shape>(&datum)) {
    return str("[{}]", join(*list, ", ", [](const Dim& item) { return item.to_string(); }));
  }
  if (const auto* values = std::get_if<Values>(&datum)) return show(*values);
  if (const auto* value = std::get_if<Value*>(&datum); value && !(*value)->constant()) return spell((*value)->type());
  return show(*to_attribute(datum));
}

// What the operands of the condition's comparisons and tests came to.
void collect_facts(const Expression& condition, const Match& match, Strings& facts) {
  const bool compares_types = std::ranges::contains(condition.arguments, Sort::ElementType, &Expression::sort);
  for (const Expression& argument : condition.arguments) {
    if (argument.sort == Sort::Bool) {
      collect_facts(argument, match, facts);
    } else if (!argument.is_literal()) {
      const Sort sort = compares_types ? Sort::ElementType : argument.sort;
      std::string fact = str("{} is {}", argument.text, show_datum(evaluate(argument, match), sort));
      if (!std::ranges::contains(facts, fact)) facts.push_back(std::move(fact));
    }
  }
}

}  // namespace

std::string_view name_of(Sort sort) {
  constexpr std::array kNames{"an attribute",
                              "a condition",
                              "an integer",
                              "an element type",
                              "a float",
                              "a string",
                              "a list of integers",
                              "a list of floats",
                              "a list of strings",
                              "a tensor",
                              "a type",
                              "a value",
                              "a run of values",
                              "a set of attributes",
                              "a value or a list of sizes"};
  return kNames[static_cast<size_t>(sort)];
}

Sort sort_of(const Attribute& attribute) {
  using enum Sort;
  constexpr std::array kInOrderOfAttribute{Int, Float, String, Tensor, Type, Ints, Floats, Strings, Any};
  static_assert(kInOrderOfAttribute.size() == std::variant_size_v<Attribute>);
  return kInOrderOfAttribute[attribute.index()];
}

bool fits(Sort given, Sort wanted) {
  using enum Sort;
  if (given == wanted) return true;
  switch (given) {
    case Any: return wanted != Bool && wanted != Value && wanted != Values && wanted != Attributes;
    case Int: return wanted == ElementType || wanted == Float || wanted == Any;
    case ElementType: return wanted == Int || wanted == Any;
    case Ints: return wanted == Floats || wanted == Shape || wanted == Any;
    case Value: return wanted == ElementType || wanted == Shape || wanted == Tensor || wanted == Any;
    default: return wanted == Any && given != Attributes;
  }
}

Datum converted(Datum datum, Sort sort) {
  if (has_sort(datum, sort)) return datum;
  if (const auto* value = std::get_if<Value*>(&datum)) return converted_value(*value, sort);
  if (const auto* list = std::get_if<Shape>(&datum); list && sort == Sort::Floats) return to_doubles(*list);
  if (const auto* dim = std::get_if<Dim>(&datum); dim && sort == Sort::Float && exact_double(*dim)) {
    return *exact_double(*dim);
  }
  return Unknown();
}

double number_of(const Datum& datum) { return is<float>(datum) ? std::get<float>(datum) : std::get<double>(datum); }

std::optional<Attribute> to_attribute(const Datum& datum) {
  if (const auto* attribute = std::get_if<Attribute>(&datum)) return *attribute;
  if (const auto* truth = std::get_if<bool>(&datum)) return int64_t{*truth};
  if (const auto* dim = std::get_if<Dim>(&datum)) return dim->constant();
  if (const auto* number = std::get_if<float>(&datum)) return *number;
  if (const auto* number = std::get_if<double>(&datum)) return static_cast<float>(*number);
  if (const auto* list = std::get_if<Shape>(&datum)) return to_ints(*list);
  if (const auto* list = std::get_if<Doubles>(&datum)) return Floats(list->begin(), list->end());
  if (const auto* value = std::get_if<Value*>(&datum); value && (*value)->constant()) return *(*value)->constant();
  return std::nullopt;
}

Datum evaluate(const Expression& expression, const Match& match) {
  if (expression.var) return datum_of(match[expression.var]);
  if (expression.is_list) return evaluate_list(expression, match);
  if (!expression.overloads.empty()) return evaluate_call(expression, match);
  return is<Attribute>(expression.literal) ? datum_of(std::get<Attribute>(expression.literal)) : expression.literal;
}

Guard to_guard(Expression condition) {
  const auto shared = std::make_shared<const Expression>(std::move(condition));
  const auto holds = [shared](const Match& match) {
    const Datum truth = evaluate(*shared, match);
    return is<bool>(truth) && std::get<bool>(truth);
  };
  const auto explain = [shared](const Match& match) {
    Strings facts;
    collect_facts(*shared, match, facts);
    return str("guard {} {}{}{}", shared->text, is<bool>(evaluate(*shared, match)) ? "is false" : "cannot be proved",
               facts.empty() ? "" : ": ", join(facts));
  };
  return {holds, explain};
}

}  // namespace regraft::rules
