#include "regraft/core/op.h"

#include <algorithm>

#include "regraft/core/conditional/ops.h"
#include "regraft/core/custom_op.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/families.h"
#include "regraft/core/ops/layers.h"
#include "regraft/core/schema/schema.h"
#include "regraft/core/tables.h"

namespace regraft {

std::span<const OpDefinition> all_ops() {
  static const std::vector<OpDefinition> definitions = [] {
    std::vector<OpDefinition> all;
    for (const auto add_family : {ops::add_control_ops, ops::add_structure_ops, ops::add_math_ops, ops::add_layer_ops,
                                  ops::add_conditional_ops})
      add_family(all);
    return all;
  }();
  return definitions;
}

const OpDefinition* find_op(Name op) {
  static const auto index = [] {
    ByName<const OpDefinition*> by_name;
    for (const OpDefinition& definition : all_ops()) {
      if (!by_name.emplace(definition.op, &definition).second) {
        throw std::logic_error(str("{} is defined twice", definition.op));
      }
    }
    return by_name;
  }();
  const auto found = index.find(op);
  return found == index.end() ? CustomOpScope::find(op) : found->second;
}

bool is_known_op(Name op) { return find_op(op) || find_schema(op); }

bool takes_declared_types(const Node& node) {
  // What a plugin knows of its op is kept in the file, for readers that lack the plugin.
  if (CustomOpScope::find(node.op())) return true;
  return !find_op(node.op()) && (!node.bodies().empty() || !find_schema(node.op()));
}

Effect effect_of(const Node& node) {
  Effect effect = Effect::Pure;
  if (const OpDefinition* definition = find_op(node.op())) {
    if (definition->effect) effect = definition->effect(node);
  } else if (const Schema* schema = find_schema(node.op())) {
    if (schema->is_random) effect = Effect::Random;
  } else {
    return Effect::Unknown;
  }
  for (const auto& body : node.bodies()) {
    for (const Node& inner : body->nodes()) effect = std::max(effect, effect_of(inner));
  }
  return effect;
}

bool can_fail(const Node& node) {
  const OpDefinition* definition = find_op(node.op());
  try {
    return !definition || !definition->can_fail || definition->can_fail(node);
  } catch (const Error&) {
    return true;
  }
}

Dim cost_of(const Node& node) {
  const OpDefinition* definition = find_op(node.op());
  try {
    if (definition && definition->cost) return definition->cost(node);
  } catch (const Error&) {
    return Dim::unknown();
  }
  return !node.outputs().empty() && node.output()->shape() ? product(*node.output()->shape()) : Dim::unknown();
}

}  // namespace regraft
