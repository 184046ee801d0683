// LinearAttention.

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"

namespace regraft::ops {
namespace {

// Each head keeps a matrix from keys to values. At each step it decays, learns one pair, and answers its queries.
// Whatever the type, this is done in f32.
class LinearAttention {
 public:
  explicit LinearAttention(const Call& call)
      : call_(call),
        query_heads_(call.attribute<int64_t>("q_num_heads")),
        heads_(call.attribute<int64_t>("kv_num_heads")),
        queries_(tokens(0)),
        keys_(tokens(1)),
        values_(tokens(2)) {
    require(heads_ > 0 && query_heads_ > 0 && query_heads_ % heads_ == 0, "{} heads cannot serve {} of queries", heads_,
            query_heads_);
    key_width_ = keys_.shape[2] / heads_;
    value_width_ = values_.shape[2] / heads_;
    require(key_width_ > 0 && value_width_ > 0 && keys_.shape[2] % heads_ == 0 && values_.shape[2] % heads_ == 0 &&
                queries_.shape[2] == element_count({{query_heads_, key_width_}}),
            "the query, the key and the value do not fit the numbers of heads");
    const auto& rule = call.attribute<std::string>("update_rule");
    require(rule == "linear" || rule == "gated" || rule == "delta" || rule == "gated_delta",
            "'{}' is not an update rule", rule);
    require(call.has(4) == rule.starts_with("gated") && call.has(5) == rule.ends_with("delta"),
            "the decay and beta that are given do not fit the rule '{}'", rule);
    if (call.has(4)) decays_ = tokens(4, {heads_, keys_.shape[2]});
    if (call.has(5)) rates_ = tokens(5, {heads_, 1});
    for (float& decay : decays_.values) decay = static_cast<float>(std::exp(double{decay}));
  }

  std::vector<Data> run() const {
    const ElementType type = call_.tensor(0).type();
    const Ints state_shape{queries_.shape[0], heads_, key_width_, value_width_};
    Array<float> states =
        call_.has(3) ? load_moderate<float>(call_, call_.tensor(3)) : blank<float>(call_, type, state_shape);
    require(states.shape == state_shape, "the past state must have shape [{}]", join(state_shape));
    const int64_t length = queries_.shape[1];
    const int64_t sharing = query_heads_ / heads_;
    Array<float> y =
        blank<float>(call_, type, {queries_.shape[0], length, element_count({{query_heads_, value_width_}})});
    spend(call_, {std::ssize(y.values), key_width_, 3});
    for (int64_t token = 0; token < queries_.shape[0] * length; ++token) {
      for (int64_t head = 0; head < heads_; ++head) {
        float* state = &states.values[(token / length * heads_ + head) * key_width_ * value_width_];
        learn(token, head, state);
        const int64_t first = token * query_heads_ + head * sharing;
        add_product(call_, Product<float>{&queries_.values[first * key_width_], state, &y.values[first * value_width_],
                                          sharing, key_width_, value_width_});
      }
    }
    const auto given = call_.attribute<float>("scale");
    const float scale = given != 0 ? given : 1 / std::sqrt(static_cast<float>(key_width_));
    for (float& value : y.values) value *= scale;
    return {store(call_, type, y), store(call_, call_.has(3) ? call_.tensor(3).type() : type, states)};
  }

 private:
  Array<float> tokens(size_t index, const Ints& widths = {}) const {
    const Ints& shape = call_.tensor(index).shape();
    const Ints& query = call_.tensor(0).shape();
    require(shape.size() == 3 && shape[0] == query[0] && shape[1] == query[1] &&
                (widths.empty() || std::ranges::contains(widths, shape[2])),
            "operand {} cannot have shape [{}]", index, join(shape));
    if (call_.tensor(index).type() == ElementType::F64) throw Unsupported("it cannot be computed on f64 elements");
    return load_moderate<float>(call_, call_.tensor(index));
  }

  void learn(int64_t token, int64_t head, float* state) const {
    const int64_t place = token * heads_ + head;
    const float* key = &keys_.values[place * key_width_];
    const float* value = &values_.values[place * value_width_];
    for (int64_t row = 0; row < key_width_ && call_.has(4); ++row) {
      const float decay = decays_.values[decays_.shape[2] == heads_ ? place : place * key_width_ + row];
      for (int64_t k = 0; k < value_width_; ++k) state[row * value_width_ + k] *= decay;
    }
    std::vector<float> correction;
    if (call_.has(5)) {
      const float rate = rates_.values[rates_.shape[2] == heads_ ? place : token];
      correction.resize(value_width_);
      add_product(call_, Product<float>{key, state, correction.data(), 1, key_width_, value_width_});
      for (int64_t k = 0; k < value_width_; ++k) correction[k] = rate * (value[k] - correction[k]);
      value = correction.data();
    }
    for (int64_t row = 0; row < key_width_; ++row) {
      for (int64_t k = 0; k < value_width_; ++k) state[row * value_width_ + k] += key[row] * value[k];
    }
  }

  const Call& call_;
  int64_t query_heads_;
  int64_t heads_;
  Array<float> queries_, keys_, values_, decays_, rates_;
  int64_t key_width_ = 0;
  int64_t value_width_ = 0;
};

// A state is read by each query, written once, and read once more by the delta rules.
Dim linear_attention_cost(const Node& node) {
  const auto& key = operand_shape(node, 1);
  const auto& value = operand_shape(node, 2);
  const auto heads = node.attribute<int64_t>("kv_num_heads");
  if (!key || !value || key->size() != 3 || value->size() != 3 || heads <= 0) return Dim::unknown();
  const Dim uses = Dim(node.attribute<int64_t>("q_num_heads")) + Dim(heads) * (node.operand(5) ? 2 : 1);
  return (*key)[0] * (*key)[1] * floor_div((*key)[2], heads) * floor_div((*value)[2], heads) * uses;
}

}  // namespace

void add_linear_attention_op(Definitions& all) {
  all.push_back({.op = "LinearAttention",
                 .kernel = [](const Call& call) { return LinearAttention(call).run(); },
                 .cost = linear_attention_cost});
}

}  // namespace regraft::ops
