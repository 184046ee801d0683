// Attention and RotaryEmbedding.
#include <cmath>

#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

using enum ElementType;
enum Operand : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidLengths };

// From [batch, length, heads * width] to [batch, length, heads, width].
Value* split_heads(Builder& b, Value* x, int64_t heads) {
  require(heads > 0, "the number of heads must be positive");
  Value* count = b.list({heads});
  return b.reshape(x, b.concat({b.sizes(x, 0, 2), count, b.op("Div", {b.size(x, 2), count})}));
}

Value* join_heads(Builder& b, Value* x) { return b.reshape(x, b.concat({b.sizes(x, 0, 2), b.count(x, 2, 4)})); }

Value* heads_first(Builder& b, Operand index) {
  if (rank_of(b.in(index)) == 4) return b.in(index);
  const int64_t heads = b.integer(index == kQuery ? "q_num_heads" : "kv_num_heads");
  return b.transpose(split_heads(b, b.in(index), heads), {0, 2, 1, 3});
}

// Each head of the keys or values serves several neighbouring heads of the query.
Value* repeat_heads(Builder& b, Value* x, Value* query) {
  if (shape_of(x)[1] == shape_of(query)[1] || shape_of(x)[1] == 1) return x;
  Value* heads = b.size(query, 1);
  Value* repeats = b.concat({b.op("Div", {heads, b.size(x, 1)}), b.list({1, 1})});
  return b.reshape(b.op("Expand", {b.unsqueeze(x, {2}), repeats}), b.concat({b.size(x, 0), heads, b.sizes(x, 2, 4)}));
}

Value* scale_of(Builder& b, Value* query) {
  if (b.node().attributes().has("scale")) return b.like(query, b.real("scale"));
  Value* width = b.cast(b.reshape(b.size(query, 3), b.list({})), F32);
  return b.cast(b.op("Reciprocal", {b.op("Sqrt", {width})}), query->element_type());
}

// The last key that the first query may see.
Value* causal_offset(Builder& b, Value* query, Value* keys) {
  Value* queries = b.size(query, 2);
  if (!b.in(kPastKey)) {
    return b.in(kValidLengths) ? b.op("Sub", {b.unsqueeze(b.in(kValidLengths), {1, 2, 3}), queries}) : b.list({0});
  }
  Value* past = b.size(b.in(kPastKey), 2);
  if (shape_of(keys)[2] == shape_of(b.in(kPastKey))[2] + shape_of(query)[2]) return past;
  // ONNX Runtime lets a lone query that has a past see every key.
  return b.op("Where", {b.op("Equal", {queries, b.list({1})}), b.size(keys, 2), past});
}

// What is added to the scores, or null.
Value* bias_of(Builder& b, Value* query, Value* keys) {
  Value* hidden = b.like(query, -HUGE_VAL);
  Value* bias = b.in(kMask);
  if (bias) {
    const bool is_choice = bias->element_type() == Bool;
    bias = is_choice ? b.op("Where", {bias, b.like(query, 0), hidden}) : b.cast(bias, query->element_type());
  }
  if (bias && b.in(kValidLengths) && rank_of(bias) > 0 && shape_of(bias).back() != shape_of(keys)[2]) {
    const int64_t last = rank_of(bias) - 1;
    Value* missing = b.op("Sub", {b.size(keys, 2), b.size(bias, last)});
    bias = b.op("Pad", {bias, b.concat({b.list(Ints(2 * last + 1)), missing}), hidden});
  }
  const auto hide_beyond = [&](Value* last_seen) {
    Value* is_hidden = b.op("Greater", {b.positions(b.size(keys, 2)), last_seen});
    bias = b.op("Where", {is_hidden, hidden, bias ? bias : b.like(query, 0)});
  };
  if (b.integer("is_causal") != 0) {
    hide_beyond(b.op("Add", {b.positions(b.size(query, 2), 0, 2), causal_offset(b, query, keys)}));
  }
  if (b.in(kValidLengths)) hide_beyond(b.op("Sub", {b.unsqueeze(b.in(kValidLengths), {1, 2, 3}), b.scalar(1)}));
  return bias;
}

// A query that sees no key gives zeros. ONNX Runtime takes the lowest number for minus infinity.
Value* sees_nothing(Builder& b, Value* bias) {
  constexpr double kLowestHalf = -65504;
  const double lowest = bias->element_type() == F16 ? kLowestHalf : std::numeric_limits<float>::lowest();
  Value* most = b.reduce("ReduceMax", bias, {rank_of(bias) - 1});
  return b.op("LessOrEqual", {most, b.like(bias, lowest)});
}

Results lower_attention(Builder& b) {
  Value* query = heads_first(b, kQuery);
  const auto after_past = [&](Operand index, Operand past) {
    return b.in(past) ? b.concat({b.in(past), heads_first(b, index)}, 2) : heads_first(b, index);
  };
  Value* keys = after_past(kKey, kPastKey);
  Value* values = after_past(kValue, kPastValue);
  Value* turned = b.transpose(repeat_heads(b, keys, query), {0, 1, 3, 2});
  // One for each value of qk_matmul_output_mode.
  Values stages(4, b.op("Mul", {b.op("MatMul", {query, turned}), scale_of(b, query)}));
  if (b.real("softcap") > 0) {
    Value* cap = b.like(query, b.real("softcap"));
    stages[1] = b.op("Mul", {b.op("Tanh", {b.op("Div", {stages[0], cap})}), cap});
  }
  Value* bias = bias_of(b, query, keys);
  stages[2] = bias ? b.op("Add", {stages[1], bias}) : stages[1];
  const auto precision = static_cast<ElementType>(b.node().attributes().get_or<int64_t>("softmax_precision", 0));
  const bool is_wider = precision != Unknown && holds_every_value(precision, query->element_type());
  stages[3] = b.cast(b.op("Softmax", {is_wider ? b.cast(stages[2], precision) : stages[2]}), values->element_type());
  Value* y = b.op("MatMul", {stages[3], repeat_heads(b, values, query)});
  if (b.in(kMask) || b.in(kValidLengths)) {
    Value* is_blind = sees_nothing(b, bias);
    for (Value** result : {&y, &stages[3]}) *result = b.op("Where", {is_blind, b.like(*result, 0), *result});
  }
  y = b.cast(y, query->element_type());
  if (rank_of(b.in(kQuery)) == 3) y = join_heads(b, b.transpose(y, {0, 2, 1, 3}));
  return Values{y, keys, values, stages[normalize_axis(b.integer("qk_matmul_output_mode"), stages.size())]};
}

Results lower_rotary_embedding(Builder& b) {
  const bool has_heads = rank_of(b.in()) == 4;
  Value* x = has_heads ? b.in() : split_heads(b, b.in(), b.integer("num_heads"));
  const int64_t given = b.integer("rotary_embedding_dim");
  Value* width = given > 0 ? b.list({given}) : b.size(x, 3);
  Value* half = b.op("Div", {width, b.list({2})});
  const auto table = [&](Value* cache) {
    if (b.in(3)) cache = b.gather(cache, 0, b.in(3));
    require(rank_of(cache) > 0, "its table is a scalar");
    if (shape_of(cache).back() != known_dim(half)) cache = b.slice(cache, 2, b.list({0}), half);
    return b.unsqueeze(cache, {has_heads ? 1 : 2});
  };
  Value* cos = table(b.in(1));
  Value* sin = table(b.in(2));
  const bool is_interleaved = b.integer("interleaved") != 0;
  const auto part = [&](int64_t which) {
    if (is_interleaved) return b.op("Slice", {x, b.list({which}), width, b.list({3}), b.list({2})});
    return which == 0 ? b.slice(x, 3, b.list({0}), half) : b.slice(x, 3, half, width);
  };
  Value* real = part(0);
  Value* imaginary = part(1);
  Values parts{b.op("Sub", {b.op("Mul", {real, cos}), b.op("Mul", {imaginary, sin})}),
               b.op("Add", {b.op("Mul", {real, sin}), b.op("Mul", {imaginary, cos})})};
  if (is_interleaved) {
    Value* pairs = b.concat({b.unsqueeze(parts[0], {4}), b.unsqueeze(parts[1], {4})}, 4);
    parts = {b.reshape(pairs, b.concat({b.sizes(x, 0, 3), width}))};
  }
  if (known_dim(width) != shape_of(x)[3]) parts.push_back(b.slice(x, 3, width, b.size(x, 3)));
  return has_heads ? b.concat(parts, 3) : join_heads(b, b.concat(parts, 3));
}

}  // namespace

Table attention_lowerings() {
  return {{"lower-attention", {"Attention"}, lower_attention},
          {"lower-rotary-embedding", {"RotaryEmbedding"}, lower_rotary_embedding}};
}

}  // namespace regraft::passes::lowering
