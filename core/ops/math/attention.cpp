// Attention and RotaryEmbedding. ONNX's function bodies compute them.

#include <algorithm>
#include <cmath>

#include "regraft/core/error.h"
#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/schema/function.h"

namespace regraft::ops {
namespace {

enum Operand : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidLengths };

struct Heads {
  Dim batch = Dim::unknown();
  Dim count = Dim::unknown();
  Dim length = Dim::unknown();
  Dim width = Dim::unknown();
};

Heads heads_of(const Node& node, Operand index) {
  const auto& shape = operand_shape(node, index);
  if (!shape) return {};
  if (shape->size() == 4) return {(*shape)[0], (*shape)[1], (*shape)[2], (*shape)[3]};
  require(shape->size() == 3, "operand {} must have rank 3 or 4", static_cast<size_t>(index));
  const auto count = node.attribute<int64_t>(index == kQuery ? "q_num_heads" : "kv_num_heads");
  require(count > 0, "the number of heads must be positive");
  return {(*shape)[0], count, (*shape)[1], floor_div((*shape)[2], count)};
}

Dim total_length(const Node& node) {
  return heads_of(node, kKey).length + (node.operand(kPastKey) ? heads_of(node, kPastKey).length : 0);
}

void infer_attention(const Node& node, std::span<Facts> outputs) {
  for (size_t k = 0; k < outputs.size(); ++k)
    outputs[k].type = Type::tensor(operand_type(node, k == 2 ? kValue : kQuery));
  const Heads query = heads_of(node, kQuery);
  const Heads key = heads_of(node, kKey);
  const Heads value = heads_of(node, kValue);
  const Dim total = total_length(node);
  const Shape shapes[] = {{query.batch, query.count, query.length, value.width},
                          {query.batch, key.count, total, key.width},
                          {query.batch, key.count, total, value.width},
                          {query.batch, query.count, query.length, total}};
  for (size_t k = 0; k < std::min(outputs.size(), std::size(shapes)); ++k) outputs[k].type.shape = shapes[k];
  const auto rank = node.operand(kQuery)->rank();
  if (!rank) outputs[0].type.shape.reset();
  if (rank == 3) outputs[0].type.shape = Shape{query.batch, query.length, query.count * value.width};
}

Dim attention_cost(const Node& node) {
  const Heads query = heads_of(node, kQuery);
  return query.batch * query.count * query.length * total_length(node) * (query.width + heads_of(node, kValue).width);
}

std::vector<Data> run_attention(const Call& call) {
  const Tensor& query = call.tensor(kQuery);
  require(query.rank() >= 3 && call.tensor(kKey).rank() >= 3, "the query and the key must have rank 3 or 4");
  const auto length = [](const Tensor& tensor) { return tensor.shape()[tensor.rank() - 2]; };
  // ONNX Runtime lets a lone query that has a past see every key, and aligns the mask with the last valid key.
  const bool is_lone = call.has(kPastKey) && length(query) == 1 && length(call.tensor(kKey)) != 1;
  if (flag(call.node(), "is_causal") && (is_lone || call.has(kValidLengths))) {
    call.not_portable("where the causal mask lies");
  }
  std::vector<Data> outputs = evaluate_function_body(call);
  constexpr size_t kScores = 3;
  if (call.node().outputs().size() > kScores && outputs.size() > kScores) {
    // Where the spec has minus infinity, ONNX Runtime has the lowest float.
    const std::vector<double> scores = std::get<Tensor>(outputs[kScores]).to_doubles();
    if (std::ranges::any_of(scores, [](double score) { return std::isinf(score); })) call.not_portable("masked scores");
  }
  return outputs;
}

}  // namespace

void add_attention_ops(Definitions& all) {
  all.push_back({.op = "Attention", .infer = infer_attention, .kernel = run_attention, .cost = attention_cost});
  all.push_back({.op = "RotaryEmbedding", .infer = infer_like_operand});
}

}  // namespace regraft::ops
