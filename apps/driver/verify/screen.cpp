#include "regraft/apps/driver/verify/screen.h"

#include "regraft/apps/driver/edits/faults.h"
#include "regraft/core/clone.h"
#include "regraft/core/op.h"

namespace regraft::probing {
namespace {

bool is_in_doubt(const Node& node) {
  const auto is_unknown_integer = [](const Value* value) {
    return value && !value->constant() && !is_float(value->element_type()) &&
           value->element_type() != ElementType::Bool && !value->facts.known_tensor();
  };
  const auto has_open_shape = [](const Value* value) { return value && !value->type().fixed_shape(); };
  return !node.bodies().empty() || std::ranges::any_of(node.outputs(), has_open_shape) ||
         std::ranges::any_of(node.operands(), has_open_shape) ||
         std::ranges::any_of(node.operands(), is_unknown_integer);
}

Ints known_sizes(const Value* value) {
  Ints sizes;
  for (const Dim& size : value ? value->shape().value_or(Shape()) : Shape()) {
    if (size.constant()) sizes.push_back(*size.constant());
  }
  return sizes;
}

}  // namespace

Screen::Screen(const Graph& graph, const InputSpace& space) : space_(space) {
  ValueMap values;
  for (const GraphInput& input : graph.inputs())
    values[input.value] = copy_.add_input(input.value->name, input.value->declared);
  for (const Node& node : graph.nodes()) clone(node, copy_, values);
  std::vector<const Node*> nodes;
  for_each_node(graph, [&](const Node& node) { nodes.push_back(&node); });
  for_each_node(copy_, [&](const Node& node) {
    const auto number = std::ssize(originals_);
    originals_[&node] = {nodes[number], number};
  });
}

Facts Screen::input_facts(size_t input, const Plan& plan) const {
  const InputSpace::Input& chosen = space_.inputs()[input];
  const Type& type = chosen.declared->value->type();
  if (!type.is_tensor()) return {type.without_shape()};
  if (!chosen.given) {
    const Ints shape = space_.shape_of(input, plan);
    if (element_count(shape) > kMaxContents) return {Type::tensor(type.element, to_shape(shape))};
  }
  return Facts::of(std::get<Tensor>(space_.make(input, plan)));
}

Screen::Forecast Screen::check(const Plan& plan) {
  for (size_t k = 0; k < copy_.inputs().size(); ++k) copy_.inputs()[k].value->facts = input_facts(k, plan);
  Forecast forecast{.progress = std::ssize(originals_)};
  forecast.run.effort = kEffortPerNode * std::ssize(originals_);
  if (const auto faults = edits::faults_of(copy_); !faults.empty()) {
    const edits::Fault& first = faults.front();
    const Twin& twin = originals_.at(first.node);
    forecast.progress = twin.number;
    forecast.run.end = Run::End::Failed;
    forecast.run.reason = str("{}: {}", first.place, first.reason);
    forecast.run.node = twin.node;
    for (const Use* use : first.node->inputs()) forecast.run.operand_shapes.push_back(known_sizes(use->value()));
    return forecast;
  }
  constexpr int64_t kMostCost = int64_t{1} << 42;
  for (const Node& node : copy_.nodes()) {
    forecast.effort += std::clamp<int64_t>(cost_of(node).constant().value_or(0), 0, kMostCost) / kWorkPerEffort;
    if (is_in_doubt(node)) forecast.last_doubt = originals_.at(&node).node;
  }
  return forecast;
}

}  // namespace regraft::probing
