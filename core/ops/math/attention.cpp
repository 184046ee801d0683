// Attention and RotaryEmbedding. ONNX's function bodies compute them, apart from the cases that those miss.

#include <algorithm>
#include <cmath>

#include "regraft/core/error.h"
#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/rows.h"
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

// A query whose mask hides every key gives zeros.
Tensor without_hidden_rows(const Call& call, const Tensor& result) {
  const Tensor& mask = call.tensor(kMask);
  if (mask.rank() == 0 || mask.count() == 0) return result;
  const double hidden = mask.type() == ElementType::Bool ? 0 : -INFINITY;
  Rows<double> rows(load<double>(call, mask), {std::ssize(mask.shape()) - 1});
  Ints shape = result.shape();
  if (shape.size() == 3) {
    const auto heads = call.attribute<int64_t>("q_num_heads");
    shape = {shape[0], shape[1], heads, shape[2] / heads};
  }
  const Ints by_head = result.rank() == 3 ? Ints{0, 2, 1, 3} : identity_permutation(4);
  Array<double> y = transpose(load<double>(call, result.reshaped(shape)), by_head);
  Walk walk = Walk::broadcasting(reduced_shape(mask.shape(), {std::ssize(mask.shape()) - 1}, true), y.shape);
  for (double& value : y.values) {
    if (std::ranges::all_of(rows[walk.next()], [&](double entry) { return entry == hidden; })) value = 0;
  }
  return store(call, result.type(), transpose(std::move(y), by_head)).reshaped(result.shape());
}

std::vector<Data> run_rotary_embedding(const Call& call) {
  return call.tensor(0).count() == 0 ? std::vector<Data>{call.tensor(0)} : evaluate_function_body(call);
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
  require(query.count() > 0 && call.tensor(kKey).count() > 0, "its query or its key is empty");
  std::vector<Data> outputs = evaluate_function_body(call);
  if (call.has(kMask)) outputs[0] = without_hidden_rows(call, std::get<Tensor>(outputs[0]));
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
  all.push_back({.op = "RotaryEmbedding", .infer = infer_like_operand, .kernel = run_rotary_embedding});
}

}  // namespace regraft::ops
