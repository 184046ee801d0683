#include "regraft/core/ops/layers.h"

#include "regraft/core/error.h"
#include "regraft/core/ops/math/inference.h"

namespace regraft::ops {
namespace {

Facts& only_output(std::span<Facts> outputs) {
  require(outputs.size() == 1, "it must have one output");
  return outputs[0];
}

// The text form does not declare the result, and the attribute spells some types in IR's own way.
void infer_convert(const Node& node, std::span<Facts> outputs) {
  Facts& output = only_output(outputs);
  const auto named = element_type_named(node.attribute<std::string>("destination_type"));
  output.type = Type::tensor(named.value_or(node.output()->declared.element), operand_shape(node, 0));
}

void infer_test(const Node& node, std::span<Facts> outputs) {
  only_output(outputs).type = Type::tensor(ElementType::Bool, operand_shape(node, 0));
}

void infer_same_type(const Node& node, std::span<Facts> outputs) {
  only_output(outputs).type = required_operand(node, 0).type();
}

void infer_binary(const Node& node, std::span<Facts> outputs) {
  Facts& output = only_output(outputs);
  output.type = Type::tensor(operand_type(node, 0));
  const auto* rule = node.attributes().find<std::string>("auto_broadcast");
  if (rule && *rule != "numpy") return;
  infer_broadcast(node, output, operand_type(node, 0));
}

void infer_attention(const Node& node, std::span<Facts> outputs) {
  Facts& output = only_output(outputs);
  output.type = Type::tensor(operand_type(node, 0));
  Shape batch;
  for (size_t k = 0; k < 3; ++k) {
    const auto& shape = operand_shape(node, k);
    if (!shape || shape->size() < 2) return;
    batch = broadcast(batch, Shape(shape->begin(), shape->end() - 2));
  }
  batch.push_back(operand_shape(node, 0)->end()[-2]);
  batch.push_back(operand_shape(node, 2)->back());
  output.type.shape = batch;
}

Dim attention_layer_cost(const Node& node) {
  const auto& key = operand_shape(node, 1);
  const auto& result = node.output()->shape();
  if (!key || !result || key->size() < 2 || result->empty()) return Dim::unknown();
  return product(std::span(*result).first(result->size() - 1)) * key->end()[-2] * (key->back() + result->back());
}

}  // namespace

void add_layer_ops(Definitions& all) {
  const auto add = [&](std::initializer_list<std::string_view> types, decltype(OpDefinition::infer) infer) {
    for (const std::string_view type : types) all.push_back({.op = str("openvino::{}", type), .infer = infer});
  };
  add({"Convert"}, infer_convert);
  add({"IsFinite"}, infer_test);
  add({"FakeQuantize", "MVN", "NormalizeL2", "Roll", "Round", "ScatterUpdate", "ShuffleChannels", "Swish"},
      infer_same_type);
  add({"Divide", "FloorMod", "SquaredDifference"}, infer_binary);
  all.push_back({.op = "openvino::ScaledDotProductAttention", .infer = infer_attention, .cost = attention_layer_cost});
}

}  // namespace regraft::ops
