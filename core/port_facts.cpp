#include "regraft/core/port_facts.h"

#include <algorithm>

#include "regraft/core/branch_facts.h"
#include "regraft/core/control_flow.h"

namespace regraft {
namespace {

Dim outside(const Dim& dim, const Node& owner) { return is_defined_outside(dim, owner) ? dim : Dim::unknown(); }

Type outside(Type type, const Node& owner) {
  if (type.item) type.item = std::make_shared<Type>(outside(*type.item, owner));
  if (type.shape) {
    for (Dim& size : *type.shape) size = outside(size, owner);
  }
  return type;
}

// Without what only means something inside the owner's bodies.
Facts outside(const Facts& facts, const Node& owner) {
  Facts visible{outside(facts.type, owner), facts.contents};
  if (visible.contents) {
    for (Dim& element : *visible.contents) element = outside(element, owner);
  }
  return visible;
}

Facts flag_or_counter(const Port& port, ElementType element, Dim value) {
  return {Type::tensor(element, port.spec().as_vector ? Shape{1} : Shape{}), std::vector{std::move(value)}};
}

Facts iteration_facts(const Port& port) {
  const Interval trips = trip_bound(port.node()).range();
  const Value& parameter = *port.parameter();
  const Symbol number{.serial = parameter.serial(),
                      .slot = 1,
                      .depth = parameter.graph().depth(),
                      .range = {0, std::clamp<int64_t>(trips.max, 2, kSizeRange.max) - 1}};
  return flag_or_counter(port, ElementType::I64, Dim(number));
}

Facts slice_facts(const Port& port) {
  Type type = Type::tensor(port.input()->element_type());
  if (const auto axis = normalized_axis(port)) {
    type.shape = port.input()->shape();
    type.shape->erase(type.shape->begin() + *axis);
  }
  return {type};
}

Facts gathered_facts(const Port& port) {
  Type type = Type::tensor(port.result()->element_type());
  if (const auto axis = normalized_axis(port)) {
    type.shape = outside(port.result()->type(), port.node()).shape;
    const Dim trips = trip_count(port.node());
    if (port.role() == Role::Stack) {
      type.shape->insert(type.shape->begin() + *axis, trips);
    } else {
      (*type.shape)[*axis] = (*type.shape)[*axis] * trips;
    }
  }
  return {type};
}

Facts branch_facts(const Port& port) {
  const Node& branch = port.node();
  if (const auto taken = known_truth(branch.operand(0))) return outside(port.result(*taken ? 0 : 1)->facts, branch);
  const Facts& first = port.result(0)->facts;
  const Facts& second = port.result(1)->facts;
  const Facts general = BranchFacts(branch, 0).generalize(first, second);
  return outside(common_facts(general, BranchFacts(branch, 1).generalize(second, general)), branch);
}

}  // namespace

Facts parameter_facts(const Port& port) {
  switch (port.role()) {
    case Role::Iteration: return iteration_facts(port);
    // A trip only starts if the condition held. With no first condition, the spec would go on regardless; but a body
    // that hands the parameter back, as most do, keeps it true under either reading.
    case Role::Condition: return flag_or_counter(port, ElementType::Bool, 1);
    case Role::Slice: return slice_facts(port);
    case Role::Invariant: return port.input()->facts;
    default: return {port.input()->type().without_shape()};
  }
}

Facts output_facts(const Port& port) {
  switch (port.role()) {
    case Role::Carry: return outside(port.parameter()->facts, port.node());
    case Role::Stack:
    case Role::Concat: return gathered_facts(port);
    case Role::Branch: return branch_facts(port);
    default: return outside(port.result()->facts, port.node());
  }
}

}  // namespace regraft
