// Attention.

#include <algorithm>
#include <cmath>
#include <limits>

#include "regraft/core/deferred.h"
#include "regraft/core/error.h"
#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/rows.h"
#include "regraft/core/ops/math/spans.h"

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

// As [batch, heads, length, width], after the past if there is one.
Tensor by_head(const Call& call, Operand index) {
  Tensor tensor = call.tensor(index);
  const Ints shape = tensor.shape();
  require(shape.size() == call.tensor(kQuery).rank() && (shape.size() == 3 || shape.size() == 4),
          "the query, the key and the value must all have rank 3, or all rank 4");
  if (shape.size() == 3) {
    const auto count = call.attribute<int64_t>(index == kQuery ? "q_num_heads" : "kv_num_heads");
    require(count > 0, "the number of heads must be positive");
    tensor = transposed(tensor.reshaped({shape[0], shape[1], count, shape[2] / count}), {0, 2, 1, 3});
  }
  const size_t past = index == kKey ? kPastKey : kPastValue;
  if (index != kQuery && call.has(past)) tensor = concatenated({{call.tensor(past), tensor}}, 2);
  return tensor.materialized();
}

// What is added to the scores: the mask, and minus infinity for the keys that a query may not see.
template <class T>
class AttentionBias {
 public:
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  AttentionBias(const Call& call, const Ints& scores)
      : queries_(scores[2]),
        keys_(scores[3]),
        mask_(call.has(kMask) ? load<T>(call, call.tensor(kMask)) : blank<T>(call, ElementType::F32, {keys_})),
        walk_(Walk::broadcasting(rows_of_mask(), {scores[0], scores[1], queries_})),
        lengths_(call.has(kValidLengths) ? call.tensor(kValidLengths).to_ints() : Ints()),
        past_(call.has(kPastKey) ? call.tensor(kPastKey).shape()[2] : 0),
        before_(reach(call, "left_window_size")),
        after_(flag(call.node(), "is_causal") ? 0 : reach(call, "right_window_size")) {
    if (call.has(kMask) && call.tensor(kMask).type() == ElementType::Bool) {
      for (T& entry : mask_.values) entry = entry != 0 ? 0 : kHidden;
    }
    require(!call.has(kValidLengths) || (std::ssize(lengths_) == scores[0] && !call.has(kPastKey)),
            "it takes one valid length for each sample, and then no past");
    for (const int64_t length : lengths_)
      require(length >= 0 && length <= keys_, "the length {} is out of range", length);
  }

  // For each row of the scores in turn. False if it hides every key.
  bool add_to(std::span<T> row, int64_t sample, int64_t query) {
    const int64_t width = mask_.shape.back();
    const T* mask = mask_.values.data() + walk_.next() * width;
    const int64_t position = query + (lengths_.empty() ? past_ : lengths_[sample] - queries_);
    const int64_t end =
        std::clamp<int64_t>(position + after_ + 1, 0, std::min(width, lengths_.empty() ? keys_ : lengths_[sample]));
    const int64_t begin = std::clamp<int64_t>(position - before_, 0, end);
    for (int64_t k = 0; k < begin; ++k) row[k] += kHidden;
    for (int64_t k = begin; k < end; ++k) row[k] += mask[k];
    for (int64_t k = end; k < keys_; ++k) row[k] += kHidden;
    return std::any_of(mask + begin, mask + end, [](T entry) { return entry != kHidden; });
  }

 private:
  Ints rows_of_mask() const {
    require(!mask_.shape.empty() && mask_.shape.back() <= keys_, "the mask does not fit {} keys", keys_);
    return {mask_.shape.begin(), mask_.shape.end() - 1};
  }

  static int64_t reach(const Call& call, std::string_view name) {
    const auto size = call.node().attributes().get_or<int64_t>(name, -1);
    return size < 0 ? kSizeRange.max : std::min(size, kSizeRange.max);
  }

  int64_t queries_;
  int64_t keys_;
  Array<T> mask_;
  Walk walk_;
  Ints lengths_;
  int64_t past_;
  int64_t before_;
  int64_t after_;
};

// The values of `qk_matmul_output_mode`.
enum class Scores : int64_t { Products, Capped, Masked, Weights };

template <class T>
std::vector<Data> attend(const Call& call, const Tensor& query, const Tensor& key, const Tensor& value) {
  const Attributes& attributes = call.node().attributes();
  const int64_t heads = query.shape()[1];
  const int64_t length = query.shape()[2];
  const int64_t width = query.shape()[3];
  const int64_t total = key.shape()[2];
  const int64_t value_width = value.shape()[3];
  const Ints all_scores{query.shape()[0], heads, length, total};
  const bool shows_scores = call.node().outputs().size() > 3;
  const auto shown_stage = static_cast<Scores>(attributes.get_or<int64_t>("qk_matmul_output_mode", 0));
  const T cap = attributes.get_or<float>("softcap", 0);
  const T scale = attributes.has("scale") ? call.attribute<float>("scale") : 1 / std::sqrt(static_cast<T>(width));
  if (shows_scores && cap != 0 && shown_stage == Scores::Products) call.not_portable("whether the products are capped");
  spend(call, {element_count(all_scores), width + value_width});
  Array<T> q = load_moderate<T>(call, query);
  for (T& element : q.values) element *= scale;
  const Factor<T> k = load_factor<T>(call, key);
  const Factor<T> v = load_factor<T>(call, value);
  AttentionBias<T> bias(call, all_scores);
  Array<T> y = blank<T>(call, query.type(), {query.shape()[0], heads, length, value_width});
  Array<T> shown = blank<T>(call, query.type(), shows_scores ? all_scores : Ints{0});
  Array<T> scores = blank<T>(call, query.type(), {length, total});
  for (int64_t head = 0; head < query.shape()[0] * heads; ++head) {
    const int64_t shared = head / (heads / key.shape()[1]);
    std::ranges::fill(scores.values, 0);
    add_product(call, Product<T>{&q.values[head * length * width], &k.values[shared * total * width],
                                 scores.values.data(), length, width, total, true});
    for (int64_t at = 0; at < length; ++at) {
      const std::span<T> row(&scores.values[at * total], total);
      const auto show = [&](Scores stage) {
        if (shows_scores && stage == shown_stage) std::ranges::copy(row, &shown.values[(head * length + at) * total]);
      };
      show(Scores::Products);
      for (int64_t j = 0; j < total && cap != 0; ++j) row[j] = cap * std::tanh(row[j] / cap);
      show(Scores::Capped);
      const bool sees_any = bias.add_to(row, head / heads, at);
      show(Scores::Masked);
      if (call.budget().portable_only && sees_any && (has_nan(row) || std::isinf(largest_of(row)))) {
        call.not_portable("a row with no finite maximum");
      }
      sees_any ? softmax(row) : void(std::ranges::fill(row, 0));
      show(Scores::Weights);
    }
    add_product(call, Product<T>{scores.values.data(), v.values.data() + shared * total * value_width,
                                 y.values.data() + head * length * value_width, length, total, value_width});
  }
  // Where the spec has minus infinity, ONNX Runtime has the lowest float.
  if (std::ranges::any_of(shown.values, [](T score) { return std::isinf(score); })) call.not_portable("masked scores");
  if (call.tensor(kQuery).rank() == 3) {
    y = transpose(std::move(y), {0, 2, 1, 3});
    y.shape = {y.shape[0], length, heads * value_width};
  }
  return {store(call, query.type(), y), key, value, store(call, query.type(), shown)};
}

std::vector<Data> run_attention(const Call& call) {
  require(call.has(kPastKey) == call.has(kPastValue), "it needs both a past key and a past value, or neither");
  const Tensor query = by_head(call, kQuery);
  const Tensor key = by_head(call, kKey);
  const Tensor value = by_head(call, kValue);
  require(query.count() > 0 && call.tensor(kKey).count() > 0, "its query or its key is empty");
  const Ints& keys = key.shape();
  require(keys[0] == query.shape()[0] && query.shape()[1] % keys[1] == 0 && keys[3] == query.shape()[3] &&
              std::equal(keys.begin(), keys.end() - 1, value.shape().begin()),
          "the shapes of the query, the key and the value do not fit together");
  // ONNX Runtime lets a lone query that has a past see every key. Older specs ignore the valid lengths here.
  const bool is_lone = call.has(kPastKey) && query.shape()[2] == 1 && keys[2] != call.tensor(kPastKey).shape()[2] + 1;
  if (flag(call.node(), "is_causal") && (is_lone || call.has(kValidLengths))) {
    call.not_portable("where the causal mask lies");
  }
  return with_float_carrier(call, query.type(), [&]<class T>(T) { return attend<T>(call, query, key, value); });
}

}  // namespace

void add_attention_ops(Definitions& all) {
  all.push_back({.op = "Attention", .infer = infer_attention, .kernel = run_attention, .cost = attention_cost});
}

}  // namespace regraft::ops
