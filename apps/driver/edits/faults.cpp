#include "regraft/apps/driver/edits/faults.h"

#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/infer.h"
#include "regraft/core/text/spell.h"

namespace regraft::edits {
namespace {

Faults faults_in_bodies(const Node& node) {
  if (node.is("Loop")) return trip_count(node) == 0 ? Faults() : faults_of(node.body());
  if (!node.is("If")) return {};
  if (const auto taken = known_truth(node.operand(0))) return faults_of(node.body(*taken ? 0 : 1));
  return faults_of(node.body(1)).empty() ? Faults() : faults_of(node.body(0));
}

std::optional<std::string> first_fault(const Graph& graph, const std::set<std::string>& excused) {
  for (const auto& [node, place, reason] : faults_of(graph)) {
    if (!excused.contains(place)) return str("{} fails: {}", place, reason);
  }
  return std::nullopt;
}

// With each opened axis at `scale` halves of its old size, and so each other axis of the same name.
std::optional<std::string> fault_at_scale(Graph& graph, const std::vector<Resizing::OpenedAxis>& axes, int64_t scale,
                                          const std::set<std::string>& excused) {
  Values inputs = graph.parameters();
  std::vector<Type> declared;
  for (const Value* input : inputs) declared.push_back(input->declared);
  for (const auto& [name, axis, old_size] : axes) {
    const auto input = std::ranges::find(inputs, name, &Value::name);
    if (input == inputs.end() || (*(*input)->declared.shape)[axis].constant()) continue;
    Shape shape = *(*input)->declared.shape;
    shape[axis] = std::max<int64_t>(old_size * scale / 2, 1);
    if (shape[axis] == old_size) shape[axis] = 3;
    Resizing().set_shapes(inputs, {{*input, shape}});
  }
  infer(graph);
  auto fault = first_fault(graph, excused);
  for (size_t k = 0; k < inputs.size(); ++k) inputs[k]->declared = std::move(declared[k]);
  infer(graph);
  return fault;
}

}  // namespace

Faults faults_of(const Graph& graph) {
  Faults faults;
  for (Node& node : graph.nodes()) {
    if (const auto reason = infer(node).fault) {
      const auto type = [](const Value* value) { return value ? spell(value->type()) : "_"; };
      faults.push_back(
          {&node, describe(node), str("{}; its operands are {}", *reason, join(node.operands(), ", ", type))});
    }
    for (const auto& [inner, place, reason] : faults_in_bodies(node))
      faults.push_back({inner, str("{} in {}", place, describe(node)), reason});
  }
  return faults;
}

FaultFinder::FaultFinder(Graph& graph) {
  for (const Fault& fault : faults_of(graph)) excused_.insert(fault.place);
}

void FaultFinder::check(Graph& graph) const {
  if (const auto fault = first_fault(graph, excused_)) fail("with these inputs, {}", *fault);
}

void FaultFinder::check_opened(Graph& graph, const std::vector<Resizing::OpenedAxis>& axes) const {
  if (axes.empty()) return;
  const auto fault = fault_at_scale(graph, axes, 4, excused_);
  if (!fault || !fault_at_scale(graph, axes, 1, excused_)) return;
  const auto tell = [](const Resizing::OpenedAxis& opened) {
    return str("{} on axis {} of '{}'", opened.old_size, opened.axis, opened.input);
  };
  fail("the model is built for size {}. At twice that, {}", join(axes, " and ", tell), *fault);
}

}  // namespace regraft::edits
