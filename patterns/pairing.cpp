#include "regraft/patterns/pairing.h"

#include <algorithm>

#include "regraft/core/text/spell.h"
#include "regraft/patterns/bindings.h"

namespace regraft {
namespace {

template <class Range, class Item>
size_t index_in(const Range& items, const Item& item) {
  return std::ranges::find(items, item) - items.begin();
}

bool have_one_op(const Value* a, const Value* b) {
  return a && b && a->producer() && b->producer() && a->producer()->op() == b->producer()->op();
}

std::string show_port(const Port& port) {
  std::string text(name_of(port.role()));
  if (has_axis(port.role())) text += str(", axis={}", port.axis());
  if (port.reverse()) text += ", reverse";
  if (port.spec().as_vector) text += ", vector";
  return str("({})", text);
}

std::string show_origin(const Value* value, const Tensor* constant) {
  if (!value) return "left out";
  if (constant) return str("the constant {}", spell(*constant, kElementsShown));
  if (const Node* producer = value->producer()) {
    if (producer->outputs().size() == 1) return describe(*producer);
    return str("output {} of {}", index_in(producer->outputs(), value), describe(*producer));
  }
  return value->port() ? str("the parameter '{}' {}", value->name, show_port(*value->port()))
                       : str("the input '{}'", value->name);
}

std::string contrast_attributes(const Attributes& a, const Attributes& b) {
  const auto text = [](const Attribute* attribute) { return attribute ? show(*attribute) : "absent"; };
  for (const Attributes* side : {&a, &b}) {
    for (const auto& [name, ignored] : *side) {
      const Attribute* first = a.find(name.text());
      const Attribute* second = b.find(name.text());
      if (!first || !second || !identical(*first, *second)) {
        return contrast(str("attribute {}", name), text(first), text(second));
      }
    }
  }
  return {};
}

std::string contrast_counts(std::string_view what, size_t a, size_t b) {
  return a == b ? "" : contrast(str("the number of {}", what), std::to_string(a), std::to_string(b));
}

std::optional<int64_t> first_different_element(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape()) return std::nullopt;
  if (a.type() == ElementType::String) return std::ranges::mismatch(a.strings(), b.strings()).in1 - a.strings().begin();
  const Bytes first = a.bytes();
  const Bytes second = b.bytes();
  const int64_t byte = std::mismatch(first.data(), first.data() + first.size(), second.data()).first - first.data();
  return byte * 8 / bit_width(a.type());
}

}  // namespace

std::string contrast(std::string_view what, std::string_view a, std::string_view b) {
  return str("{} is {} in the first and {} in the second", what, a, b);
}

std::string contrast(std::string_view what, const Tensor& a, const Tensor& b) {
  const auto element = a.count() > kElementsShown ? first_different_element(a, b) : std::nullopt;
  if (!element) return contrast(what, spell(a, kElementsShown), spell(b, kElementsShown));
  return str("{}, {}, differs from element {} on", what, spell(a, kElementsShown), *element);
}

const Value* Pairing::representative(const Value* value, size_t side) const {
  const auto found = partners_[side].find(value);
  if (found == partners_[side].end()) return nullptr;
  return side == 0 ? value : static_cast<const Value*>(found->second);
}

const Tensor* Pairing::constant(const Value* value) const {
  while (options_.ignore_constant_placement && value && value->port() && value->port()->role() == Role::Invariant) {
    value = value->port()->input();
  }
  const Node* node = value ? value->produced_by("Constant") : nullptr;
  return node ? std::get_if<Tensor>(node->attributes().find("value")) : nullptr;
}

bool Pairing::same_constant(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape()) return false;
  const auto [entry, is_new] = same_storage_.try_emplace({a.storage(), b.storage()});
  if (is_new) entry->second = a == b;
  return entry->second;
}

bool Pairing::is_loose(const Port& port) const {
  return !options_.ports_by_position && (port.role() == Role::Slice || port.role() == Role::Invariant);
}

std::pair<const Node*, const Node*> Pairing::take_innermost_owner(size_t first) {
  const auto depth = [](const auto& owners) { return owners.first->graph().depth(); };
  const auto innermost = std::ranges::max_element(owners_.begin() + first, owners_.end(), {}, depth);
  const auto taken = *innermost;
  owners_.erase(innermost);
  return taken;
}

void Pairing::link(const void* a, const void* b) {
  partners_[0].emplace(a, b);
  partners_[1].emplace(b, a);
  trail_.push_back(a);
}

void Pairing::go_back(const Mark& mark) {
  for (; trail_.size() > mark.links; trail_.pop_back())
    partners_[1].erase(partners_[0].extract(trail_.back()).mapped());
  faults_.resize(mark.faults);
  owners_.resize(mark.owners);
}

void Pairing::pair(const Value* a, const Value* b, const std::string& where) {
  tasks_.push_back({a, b, nullptr, where, 0});
  drain();
}

void Pairing::pair(const Node& a, const Node& b) {
  const auto partner = partners_[0].find(&a);
  if (partner != partners_[0].end() && partner->second == &b) return;
  const bool is_free = partner == partners_[0].end() && !is_paired(&b, 1) && a.op() == b.op();
  const std::string fault = is_free ? take_nodes(a, b) : "it has another partner";
  if (!fault.empty()) report(str("{}: {}", locate(a), fault));
  drain();
}

void Pairing::pair(const Port& a, const Port& b) {
  if (const std::string fault = take_ports(a, b); !fault.empty()) report(str("{}: {}", locate(a.node()), fault));
  drain();
}

void Pairing::pair_bodies(const Node& a, const Node& b) {
  boundary_ = &a;
  if (const std::string fault = take_bodies(a, b); !fault.empty()) report(fault);
  drain();
}

void Pairing::drain() {
  while (!tasks_.empty()) {
    const Task task = tasks_.back();
    tasks_.pop_back();
    const Tensor* a = constant(task.a);
    const Tensor* b = constant(task.b);
    if (a && b ? same_constant(*a, *b) : !a && !b && take_values(task.a, task.b)) continue;
    const std::string what =
        task.reader ? str("{}: {} {}", locate(*task.reader), task.part, task.index) : std::string(task.part);
    if (a && b) {
      report(contrast(what, *a, *b));
      continue;
    }
    const bool is_shared = !a && !b && have_one_op(task.a, task.b) && (is_paired(task.a, 0) || is_paired(task.b, 1));
    report(contrast(what, show_origin(task.a, a), show_origin(task.b, b)) +
           (is_shared ? ", but their other users differ" : ""));
  }
}

bool Pairing::take_values(const Value* a, const Value* b) {
  if (!a || !b) return a == b;
  if (is_paired(a, 0) || is_paired(b, 1)) return representative(b, 1) == a;
  const Node* first = a->producer();
  const Node* second = b->producer();
  if (first && second) {
    if (first->op() != second->op() || is_paired(first, 0) || is_paired(second, 1) ||
        index_in(first->outputs(), a) != index_in(second->outputs(), b)) {
      return false;
    }
    if (const std::string fault = take_nodes(*first, *second); !fault.empty())
      report(str("{}: {}", locate(*first), fault));
    return true;
  }
  if (first || second || !a->port() || !b->port()) return false;
  return is_loose(*a->port()) && is_loose(*b->port()) && take_ports(*a->port(), *b->port()).empty();
}

std::string Pairing::take_nodes(const Node& a, const Node& b) {
  link(&a, &b);
  for (size_t k = 0; k < std::min(a.outputs().size(), b.outputs().size()); ++k) link(a.output(k), b.output(k));
  for (size_t k = std::max(a.operand_count(), b.operand_count()); k-- > 0;) {
    tasks_.push_back({a.operand(k), b.operand(k), &a, "operand", k});
  }
  std::string fault = contrast_counts("outputs", a.outputs().size(), b.outputs().size());
  if (fault.empty() && a.attributes() != b.attributes()) fault = contrast_attributes(a.attributes(), b.attributes());
  for (size_t k = 0; fault.empty() && k < a.outputs().size(); ++k) {
    const Type& first = a.output(k)->declared;
    const Type& second = b.output(k)->declared;
    if (contradict(first, second)) fault = contrast(str("the type of output {}", k), spell(first), spell(second));
  }
  return fault.empty() && !(a.bodies().empty() && b.bodies().empty()) ? take_bodies(a, b) : fault;
}

std::string Pairing::take_bodies(const Node& a, const Node& b) {
  if (a.bodies().size() != b.bodies().size()) return contrast_counts("bodies", a.bodies().size(), b.bodies().size());
  const auto ordered_ports = [&](const Node& node) {
    std::vector<const Port*> ports(node.ports().begin(), node.ports().end());
    std::erase_if(ports, [&](const Port* port) { return is_loose(*port); });
    return ports;
  };
  const auto ports_a = ordered_ports(a);
  const auto ports_b = ordered_ports(b);
  if (!std::ranges::equal(ports_a, ports_b, {}, &Port::spec, &Port::spec)) {
    const auto text = [](const auto& ports) {
      return join(ports, " ", [](const Port* port) { return show_port(*port); });
    };
    return contrast("the list of ports", text(ports_a), text(ports_b));
  }
  for (size_t k = 0; k < ports_a.size(); ++k) take_ports(*ports_a[k], *ports_b[k]);
  for (size_t body = 0; body < a.bodies().size(); ++body) {
    if (std::string fault = take_interfaces(a.body(body), b.body(body)); !fault.empty()) return fault;
  }
  owners_.emplace_back(&a, &b);
  return {};
}

// An opaque op's body has inputs and outputs of its own, which go by position.
std::string Pairing::take_interfaces(const Graph& a, const Graph& b) {
  if (a.role() != b.role()) return contrast("a body", a.role(), b.role());
  const auto same_input = [](const GraphInput& x, const GraphInput& y) {
    return x.default_value == y.default_value && agree(x.value->declared, y.value->declared);
  };
  const auto same_output = [](const GraphOutput& x, const GraphOutput& y) { return agree(x.declared, y.declared); };
  if (!std::ranges::equal(a.inputs(), b.inputs(), same_input)) return str("the inputs of {} differ", a.role());
  if (!std::ranges::equal(a.outputs(), b.outputs(), same_output)) return str("the outputs of {} differ", a.role());
  for (size_t k = 0; k < a.inputs().size(); ++k) link(a.inputs()[k].value, b.inputs()[k].value);
  for (size_t k = 0; k < a.outputs().size(); ++k) {
    tasks_.push_back({a.outputs()[k].value(), b.outputs()[k].value(), a.owner(), "a body's output", k});
  }
  return {};
}

std::string Pairing::take_ports(const Port& a, const Port& b) {
  if (a.spec() != b.spec()) return contrast("a port", show_port(a), show_port(b));
  link(&a, &b);
  for (size_t k = 0; k < a.parameters().size(); ++k) link(a.parameter(k), b.parameter(k));
  const Node& owner = a.node();
  const size_t index = index_in(owner.ports(), &a);
  if (&owner != boundary_) tasks_.push_back({a.input(), b.input(), &owner, "the input of port", index});
  for (size_t k = 0; k < a.result_uses().size(); ++k) {
    tasks_.push_back({a.result(k), b.result(k), &owner, "the result of port", index});
  }
  return {};
}

bool agree(const Type& a, const Type& b) {
  return a.kind == Type::Kind::Unknown || b.kind == Type::Kind::Unknown || a.identical(b);
}

}  // namespace regraft
