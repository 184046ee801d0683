#include "regraft/patterns/bindings.h"

#include "regraft/core/text/spell.h"

namespace regraft {
namespace {

template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}
bool same(Absent, Absent) { return true; }
bool same(const Attribute& a, const Attribute& b) { return identical(a, b); }

std::string text_of(std::monostate) { return "_"; }
std::string text_of(Absent) { return "_"; }
std::string text_of(const Node* node) { return describe(*node); }
std::string text_of(const Port* port) { return std::string(name_of(port->role())); }
std::string text_of(const Attribute& attribute) { return spell(attribute, kElementsShown); }
std::string text_of(const Dim& dim) { return dim.to_string(); }

std::string text_of(const Value* value) {
  if (!value) return "_";
  if (!value->name.empty()) return spell_name(value->name);
  if (value->constant()) return spell(*value->constant(), kElementsShown);
  return value->producer() ? str("{}(...)", value->producer()->op()) : "a parameter";
}

std::string text_of(const Values& values) {
  return str("[{}]", join(values, ", ", [](const Value* value) { return text_of(value); }));
}

std::string text_of(const Attributes& attributes) {
  return str("{{{}}}", join(attributes, ", ", [](const Attributes::Entry& entry) { return show(entry); }));
}

std::string text_of(const Place& place) {
  if (place.index) return str("{} {}", place.part, *place.index);
  return place.name.empty() ? std::string(place.part) : str("{} {}", place.part, place.name);
}

}  // namespace

bool same_binding(const Binding& a, const Binding& b) {
  return a.index() == b.index() && std::visit([&]<class T>(const T& held) { return same(held, std::get<T>(b)); }, a);
}

const std::string* unmet_demand(const Variable& variable, const Binding& found) {
  static const std::string present = "present";
  static const std::string absent = "absent";
  if (std::holds_alternative<Absent>(found)) return variable.presence == Presence::Required ? &present : nullptr;
  if (variable.presence == Presence::Absent) return &absent;
  for (const Predicate& predicate : variable.predicates) {
    if (!predicate.holds(found)) return &predicate.description;
  }
  return nullptr;
}

Value* first_value(const Binding& binding) {
  if (const auto* run = std::get_if<Values>(&binding)) return run->empty() ? nullptr : run->front();
  return std::holds_alternative<Value*>(binding) ? std::get<Value*>(binding) : nullptr;
}

std::string locate(const Node& node) {
  const Graph& graph = node.graph();
  if (!graph.owner()) return describe(node);
  const std::string body = graph.owner()->is("Loop") ? "" : str("{} of ", graph.role());
  return str("{} in {}{}", describe(node), body, locate(*graph.owner()));
}

std::string show(const Binding& binding) {
  return std::visit([](const auto& held) { return text_of(held); }, binding);
}

std::string show(const Attributes::Entry& attribute) {
  return str("{}={}", attribute.first, text_of(attribute.second));
}

std::string show_ops(const NodePattern& pattern) { return pattern.ops.empty() ? "op" : join(pattern.ops, " or "); }

std::string explain_clash(const Place& place, const Variable& variable, const Binding& earlier, const Binding& found) {
  const std::string subject = str("{}{}", variable.kind == Variable::Kind::Dim ? "a size of " : "", text_of(place));
  if (variable.name.empty()) return str("{} gives {}, not {}", subject, show(found), show(earlier));
  return str("{} is {}, but {} is already {}", subject, show(found), variable.name, show(earlier));
}

std::string explain_demand(const Place& place, std::string_view wanted, const Binding& found) {
  if (std::holds_alternative<Absent>(found)) return str("{} is absent", text_of(place));
  if (std::holds_alternative<Dim>(found))
    return str("{} has a size of {}, not {}", text_of(place), show(found), wanted);
  if (std::holds_alternative<Attribute>(found)) return str("{} is {}, not {}", text_of(place), show(found), wanted);
  if (std::holds_alternative<Value*>(found)) {
    const Value& value = *std::get<Value*>(found);
    const std::string what = value.constant() ? spell(*value.constant(), kElementsShown) : spell(value.type());
    return str("{} is {}, not {}", text_of(place), what, wanted);
  }
  if (const auto* node = std::get_if<Node*>(&found); node && *node != &place.node) {
    return str("{} comes from {}, which is not {}", text_of(place), show(found), wanted);
  }
  return str("{} is not {}", text_of(place), wanted);
}

std::string explain_op(const Place& place, const NodePattern& wanted, const Node* found) {
  const std::string ops = wanted.ops.empty() ? "an op without bodies" : show_ops(wanted);
  if (!found) return str("{} comes from outside the graph, not from {}", text_of(place), ops);
  return str("{} {} {}, not {}", text_of(place), found == &place.node ? "is" : "comes from", found->op(), ops);
}

}  // namespace regraft
