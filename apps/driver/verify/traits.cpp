#include "regraft/apps/driver/verify/traits.h"

#include <algorithm>
#include <unordered_map>

#include "regraft/apps/driver/verify/space.h"
#include "regraft/core/op.h"

namespace regraft::probing {
namespace {

constexpr double kErrorOfF64 = 1e-9;

// Narrower floats are only stored, and both models round to them alike.
double error_of(const Value& value) {
  switch (innermost(value.type()).element) {
    case ElementType::F64:
    case ElementType::C128: return kErrorOfF64;
    case ElementType::F32:
    case ElementType::C64: return 1e-4;
    case ElementType::F16: return 3e-2;
    case ElementType::BF16: return 1e-1;
    default: return 0;
  }
}

void merge_traits(const OutputTraits& more, OutputTraits& traits) {
  traits.arithmetic_error = std::max(traits.arithmetic_error, more.arithmetic_error);
  traits.storage_error = std::max(traits.storage_error, more.storage_error);
  traits.has_loop |= more.has_loop;
  traits.is_random |= more.is_random;
  traits.is_seeded |= more.is_seeded;
}

void add_own_traits(const Node& node, OutputTraits& traits) {
  const bool computes = !node.is("Constant") && !node.is("Cast") && !node.is("CastLike") && !node.is("Identity");
  for (const Value* output : node.outputs()) {
    const double error = error_of(*output);
    merge_traits({.arithmetic_error = computes ? error : 0, .storage_error = error}, traits);
  }
  const bool is_random = node.bodies().empty() && effect_of(node) == Effect::Random;
  merge_traits(
      {.has_loop = node.is("Loop"), .is_random = is_random, .is_seeded = is_random && node.attributes().has("seed")},
      traits);
}

}  // namespace

std::vector<OutputTraits> output_traits(const Graph& graph) {
  std::unordered_map<const Value*, OutputTraits> by_value;
  for (const GraphInput& input : graph.inputs()) by_value[input.value].storage_error = error_of(*input.value);
  for (const Node& node : graph.nodes()) {
    OutputTraits traits;
    for (const Use* use : node.inputs()) merge_traits(by_value[use->value()], traits);
    add_own_traits(node, traits);
    for (const auto& body : node.bodies())
      for_each_node(*body, [&](const Node& inner) { add_own_traits(inner, traits); });
    for (const Value* output : node.outputs()) by_value[output] = traits;
  }
  std::vector<OutputTraits> all;
  for (const GraphOutput& output : graph.outputs()) all.push_back(by_value[output.value()]);
  return all;
}

double honest_error(const OutputTraits& original, const OutputTraits& result) {
  // A rounding that the original has is part of what it computes, but one that only the result has was asked for.
  const double added = result.storage_error > original.storage_error ? result.storage_error : 0;
  // Attributes are f32, and constants that are merged are rounded to their own type.
  const double floor = std::min(std::max(original.storage_error, kErrorOfF64), 1e-4);
  return std::max({original.arithmetic_error, result.arithmetic_error, added, floor});
}

}  // namespace regraft::probing
