// Softmax between two products becomes Attention. The search starts at the Softmax.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/passes/building.h"
#include "regraft/passes/composites/family.h"
#include "regraft/passes/composites/heads.h"
#include "regraft/passes/composites/masks.h"
#include "regraft/passes/composites/scores.h"
#include "regraft/passes/composites/terms.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

// A product of two tensors of one rank, with a letter for each axis.
struct Letters {
  std::array<std::string, 2> operands;
  std::string result;
};

Letters letters_of(const Node& product, size_t rank) {
  require(product.operand_count() == 2 && product.operand(0)->rank() == rank && product.operand(1)->rank() == rank,
          "the operands of a product differ in rank");
  if (product.is("MatMul")) {
    const std::string batch = std::string("bh").substr(0, rank - 2);
    return {{batch + "ik", batch + "kj"}, batch + "ij"};
  }
  std::string equation = product.attribute<std::string>("equation");
  std::erase(equation, ' ');
  require(equation.size() == 3 * rank + 3 && equation[rank] == ',' && equation[2 * rank + 1] == '-' &&
              !equation.contains('.'),
          "an Einsum is no product of matrices");
  return {{equation.substr(0, rank), equation.substr(rank + 1, rank)}, equation.substr(2 * rank + 3)};
}

// The permutation that puts axes with the letters `given` in the order `wanted`.
Ints ordering(const std::string& given, const std::string& wanted) {
  Ints perm;
  for (const char letter : wanted) perm.push_back(static_cast<int64_t>(given.find(letter)));
  require(is_permutation(perm), "an Einsum is no product of matrices");
  return perm;
}

char letter_not_in(const std::string& letters, const std::string& others) {
  return letters.at(std::min(letters.find_first_not_of(others), letters.size() - 1));
}

// A factor may stand before or after a Transpose.
Heads unscaled(Heads heads, double& scale) {
  heads = before_transposes(heads);
  const auto multiple = as_multiple(heads.tensor);
  if (!multiple || multiple->factor < 0 || !multiple->value->shape()) return heads;
  scale *= multiple->factor;
  return unscaled({multiple->value, heads.perm}, scale);
}

void read_query_and_key(AttentionForm& form, Scores& scores, size_t rank) {
  const Letters letters = letters_of(*scores.product, rank);
  const std::string batch = letters.result.substr(0, rank - 2);
  const size_t query = letters.operands[0].contains(letters.result[rank - 2]) ? 0 : 1;
  const char width = letter_not_in(letters.operands[query], letters.result);
  const auto operand = [&](size_t index, char length) {
    return unscaled({scores.product->operand(index), ordering(letters.operands[index], batch + length + width)},
                    scores.scale);
  };
  form.query = operand(query, letters.result[rank - 2]);
  form.key = operand(1 - query, letters.result[rank - 1]);
}

// The value that the op's result stands for, once it is transposed.
struct Result {
  Value* value;
  Ints perm;
};

Result read_value(AttentionForm& form, const Node& product, const Value* weights) {
  const size_t rank = *weights->rank();
  const Letters letters = letters_of(product, rank);
  const size_t index = product.operand(0) == weights ? 1 : 0;
  const std::string& own = letters.operands[1 - index];
  const char width = letter_not_in(letters.operands[index], own);
  form.value = before_transposes(
      {product.operand(index), ordering(letters.operands[index], own.substr(0, rank - 2) + own.back() + width)});
  return {product.output(), ordering(own.substr(0, rank - 1) + width, letters.result)};
}

// The scores have heads, but the Softmax and the second product work on stacks of matrices.
Result read_stacked_value(AttentionForm& form, const Node& product, const Value* weights) {
  Value* value = product.is("MatMul") && product.operand(0) == weights ? before_stacking(product.operand(1)) : nullptr;
  const Node* reader = only_reader(*product.output());
  require(value && reader, "its values or its result have no heads");
  form.value = before_transposes({value, identity_permutation(4)});
  const Heads& query = form.query;
  require(unstacks(*reader, {query.batch().size, query.count().size, query.length().size, form.value.width().size}),
          "its result is reshaped to other heads");
  return {reader->output(), identity_permutation(4)};
}

// The Where of Where(IsNaN(weights), 0, weights), if those two are all that read the weights.
const Node* nan_clearing(const Value* weights) {
  if (weights->uses().size() != 2) return nullptr;
  for (const Use& use : weights->uses()) {
    const Node* where = use.user();
    if (!where || !where->is("Where") || where->operand(2) != weights || scalar_operand(*where, 1) != 0) continue;
    const Node* test = where->operand(0)->produced_by("IsNaN");
    if (test && test->operand(0) == weights && test->output()->has_one_use()) return where;
  }
  return nullptr;
}

bool is_weight(const Value* value) {
  const Node* node = value->produced_by("DequantizeLinear");
  return (node ? node->operand(0) : value)->constant() != nullptr;
}

// The operand from which the node makes its result row by row, finite where that row is. Null if there is none.
const Value* row_source(const Node& node) {
  if (node.is("Add") || node.is("Mul") || node.is("Div")) {
    if (node.operand(1)->constant()) return node.operand(0);
    return node.operand(0)->constant() && !node.is("Div") ? node.operand(1) : nullptr;
  }
  const bool keeps_rows = only_reshapes(node) || node.is("Transpose") || node.is("Split") || node.is("Slice") ||
                          node.is("RotaryEmbedding") || node.is("RMSNormalization") || node.is("LayerNormalization") ||
                          (node.is("Gather") && node.operand(1)->constant() && node.operand(1)->rank() == 0);
  return keeps_rows ? node.operand(0) : nullptr;
}

// The tensor whose rows, all of them, were multiplied by weights to give the operand. Null if there is none.
const Value* projected_from(const Heads& heads) {
  const Value* value = heads.tensor;
  while (value && value->producer() && !value->producer()->is("MatMul") && !value->producer()->is("Gemm")) {
    value = row_source(*value->producer());
  }
  const Node* product = value ? value->producer() : nullptr;
  if (!product || !is_weight(product->operand(1)) || product->attributes().get_or<int64_t>("transA", 0) != 0) {
    return nullptr;
  }
  const Value* rows = product->operand(0);
  if (rows->rank() < 2) return nullptr;
  const Dim count = regraft::product(std::span(*rows->shape()).first(*rows->rank() - 1));
  return count == heads.batch().size * heads.length().size ? rows : nullptr;
}

// If so, where the operand is not finite a value is not, and that spoils the result whatever the weights are.
bool is_spoilt_with_values(const Heads& heads, const AttentionForm& form) {
  const Value* source = form.key_cache.past ? nullptr : projected_from(heads);
  return source && source == projected_from(form.value);
}

// Whether a Reshape of the result proves that nothing was broadcast beyond the query's sizes.
bool keeps_count(const Value* result, const Dim& count) {
  for (const Node* user = only_reader(*result); user && (user->is("Transpose") || only_reshapes(*user));
       user = only_reader(*user->output())) {
    if (user->output()->shape() && product(*user->output()->shape()) == count) return true;
  }
  return false;
}

void check_sizes(const AttentionForm& form, const Value* bias, const Value* result) {
  const Shape rows{form.query.batch().size, form.query.count().size, form.query.length().size};
  require(form.query.count().fixed() > 0 && form.query.width().fixed() > 0 && form.value.width().fixed() > 0,
          "the number or the width of the heads is open");
  require(form.key.batch().size == rows[0] && form.value.batch().size == rows[0], "the batch sizes may differ");
  require(form.key.width().size == form.query.width().size && form.key.count().fixed() > 0 &&
              form.key.count().size == form.value.count().size &&
              form.query.count().fixed() % form.key.count().fixed() == 0,
          "the heads do not match");
  if (!bias) return;
  require(bias->rank() >= 1 && bias->rank() <= 4, "the rank of the mask is unknown");
  bool fits = form.total_length().size != 1 || bias->shape()->back() == 1;
  for (int64_t back = 2; back <= std::ssize(*bias->shape()); ++back) {
    const Dim& size = bias->shape()->end()[-back];
    fits &= size == 1 || size == rows.end()[1 - back];
  }
  require(fits || keeps_count(result, product(rows) * form.value.width().size),
          "the mask may be wider than the scores");
}

// The part of the original from the scores to the weights that multiply the values.
struct Weighing {
  Value* scores;
  Value* weights;
  bool clears_nan = false;
  bool is_widened = false;
};

Weighing weighing_around(const Node& softmax) {
  Weighing weighing{softmax.operand(0), softmax.output()};
  const auto pass_clearing = [&] {
    if (const Node* where = nan_clearing(weighing.weights)) {
      weighing.weights = where->output();
      weighing.clears_nan = true;
    }
  };
  pass_clearing();
  const Node* widening = weighing.scores->has_one_use() ? weighing.scores->produced_by("Cast") : nullptr;
  const Node* narrowing = only_reader(*weighing.weights);
  if (widening && narrowing && narrowing->is("Cast") && softmax.output()->element_type() == ElementType::F32 &&
      widening->operand(0)->element_type() == narrowing->output()->element_type()) {
    weighing = {widening->operand(0), narrowing->output(), weighing.clears_nan, true};
    pass_clearing();
  }
  return weighing;
}

bool spans_scores(const Value* bias, const AttentionForm& form) {
  return bias->rank() >= 2 && bias->shape()->end()[-2] == form.query.length().size &&
         bias->shape()->back() == form.key.length().size;
}

Attributes attributes_of(const Scores& scores, const Weighing& weighing) {
  const auto scale = static_cast<float>(scores.scale);
  require(std::isnormal(scale), "the scale is out of range");
  Attributes attributes{{"scale", scale}, {"softcap", static_cast<float>(scores.softcap)}};
  if (weighing.is_widened) attributes.set("softmax_precision", static_cast<int64_t>(ElementType::F32));
  return attributes;
}

Outcome fuse_attention(Node& softmax, Patch& patch) {
  const size_t rank = softmax.output()->rank().value_or(0);
  if ((rank != 3 && rank != 4) ||
      normalize_axis(softmax.attribute<int64_t>("axis"), rank) + 1 != std::ssize(*softmax.output()->shape())) {
    return declined();
  }
  const Weighing weighing = weighing_around(softmax);
  const Node* product = only_reader(*weighing.weights);
  if (!product || !(product->is("MatMul") || product->is("Einsum"))) return declined("more than a product reads it");
  const ElementType type = weighing.scores->element_type();
  if (type != ElementType::F32 && type != ElementType::F16) return declined("it is neither f32 nor f16");
  Value* unstacked = weighing.scores->has_one_use() ? before_stacking(weighing.scores) : nullptr;
  auto scores = read_scores(unstacked ? unstacked : weighing.scores, patch);
  if (!scores) return declined("its scores are not a scaled and masked product that nothing else reads");

  AttentionForm form{.owes_empty_results = true};
  read_query_and_key(form, *scores, unstacked ? 4 : rank);
  const Result result =
      unstacked ? read_stacked_value(form, *product, weighing.weights) : read_value(form, *product, weighing.weights);
  form.attributes = attributes_of(*scores, weighing);
  Value* bias = scores->bias;
  if (form.query.perm.size() == 3 && bias && bias->rank() == 3) bias = patch.add("Unsqueeze", {bias, patch.list({1})});
  const bool has_causal_mask = bias && spans_scores(bias, form) && is_causal(bias);
  take_repeated_heads(form, patch);
  // The flag overwrites hidden scores, where a mask that is added keeps their NaN.
  const bool is_just_causal = has_causal_mask && is_spoilt_with_values(form.key, form);
  if (is_just_causal) form.attributes.set("is_causal", 1);
  take_cache(form);
  check_sizes(form, bias, result.value);

  const bool key_is_safe = is_spoilt_with_values(form.key, form);
  const bool both_are_safe = key_is_safe && is_spoilt_with_values(form.query, form);
  if (scores->replaces_scores && !(scores->has_finite_fill && !is_just_causal ? both_are_safe : key_is_safe)) {
    return declined("its Where drops a NaN of a hidden key, which the op would keep");
  }
  form.clears_nan_weights = weighing.clears_nan && !(both_are_safe && (!bias || keeps_softmax_defined(bias)));
  if (bias && !is_just_causal) {
    form.mask = as_attention_mask(patch, bias, weighing.clears_nan ? HiddenRows::Zeros : HiddenRows::Nan);
  }
  patch.replace(result.value, transpose(patch, make_attention(form, patch, softmax.graph()), result.perm));
  return applied();
}

// An Attention that the model came with takes over the same work as a new one.
Outcome widen_attention(Node& node, Patch& patch) {
  const auto is_by_head = [](const Value* operand) { return operand && operand->rank() == 4; };
  const Values operands = node.operands();
  if (node.outputs().size() > 1 || operands.size() < 3 || operands.size() > 4 ||
      !std::ranges::all_of(operands | std::views::take(3), is_by_head)) {
    return declined();
  }
  const auto heads = [&](size_t index) { return before_transposes({operands[index], identity_permutation(4)}); };
  AttentionForm form{heads(0), heads(1), heads(2), {}, {}, node.operand(3), node.attributes()};
  // A mask that is too short is padded, not broadcast.
  if (form.mask && (form.mask->rank() < 2 || form.mask->shape()->back() != form.key.length().size)) return declined();
  form.attributes.erase("q_num_heads");
  form.attributes.erase("kv_num_heads");
  const bool was_repeated = take_repeated_heads(form, patch);
  const bool was_appended = take_cache(form);
  if (!was_repeated && !was_appended && !is_better_merged(form)) return declined();
  patch.replace(node.output(), make_attention(form, patch, node.graph()));
  return applied();
}

}  // namespace

Pass attention() {
  return {.name = "attention",
          .summary = "Fuse attention, with its masks, grouped heads, cache and head Transposes, into Attention",
          .group = std::string(kCompositesGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector{fusion_into("Attention", "fuse-attention", {"Softmax", "Softmax_v11"}, fuse_attention),
                               Rewrite{"widen-attention", {"Attention"}, widen_attention}};
          }};
}

}  // namespace regraft::passes
