#include "regraft/passes/composites/heads.h"

#include <algorithm>

#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"
#include "regraft/passes/composites/repeats.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

// Between [batch, heads, length, width] and [batch, length, heads, width].
Ints swap_of_heads() { return {0, 2, 1, 3}; }

// With an empty query, the keys and values do not matter.
Heads without_repeats(const Heads& heads, const Heads& query, Patch& patch) {
  Value* source = source_of_repeats(patch, heads.tensor, heads.perm[1], {query.batch().size, query.length().size});
  return source ? before_transposes({source, heads.perm}) : heads;
}

// Whatever else read the Concat would have to wait for the Attention, which may in turn depend on it.
bool is_read_once(const Value* present) {
  const Node* reader = nullptr;
  for (const Use& use : present->uses()) {
    if (use.user() && reader && use.user() != reader) return false;
    if (use.user()) reader = use.user();
  }
  if (!reader || reader->outputs().size() != 1) return false;
  return reader->is("MatMul") || reader->is("Einsum") || reader->is("Attention") || is_read_once(reader->output());
}

const Node* appending_node(const Heads& heads) {
  const Node* concat = heads.tensor->produced_by("Concat");
  if (!concat || concat->operand_count() != 2 || !is_identity(heads.perm) || !is_read_once(heads.tensor))
    return nullptr;
  const bool fits = concat->operand(0)->rank() == 4 && concat->operand(1)->rank() == 4 &&
                    normalize_axis(concat->attribute<int64_t>("axis"), 4) == 2;
  return fits ? concat : nullptr;
}

// A 0 in the target could mean another size, but then there are no elements.
bool gives_size(const Node& reshape, size_t axis, const Dim& size) {
  const auto target = known_dims(reshape.operand(1));
  return (*reshape.output()->shape())[axis] == size || (target && (*target)[axis] == size);
}

// PyTorch transposes keys as a stack of matrices. This gives the keys, or null.
Value* before_stacked_transpose(const Value* value) {
  const Node* outer = value->produced_by("Reshape");
  const Node* flip = outer ? outer->operand(0)->produced_by("Transpose") : nullptr;
  Value* keys = flip && permutation_of(*flip) == Ints{0, 2, 1} ? before_stacking(flip->operand(0)) : nullptr;
  return keys && unstacks(*outer, permuted(*keys->shape(), Ints{0, 1, 3, 2})) ? keys : nullptr;
}

Value* by_head(Patch& patch, const Heads& heads) { return transpose(patch, heads.tensor, heads.perm); }

Value* merged(Patch& patch, const Heads& heads) {
  if (heads.perm.size() == 3) return by_head(patch, heads);
  return patch.add("Reshape", {transpose(patch, heads.tensor, compose(heads.perm, swap_of_heads())),
                               patch.list({0, 0, heads.count().fixed() * heads.width().fixed()})});
}

class Maker {
 public:
  Maker(const AttentionForm& form, Patch& patch, Graph& graph)
      : form_(form),
        patch_(patch),
        graph_(graph),
        is_merged_(form.query.perm.size() == 3 || is_better_merged(form)),
        heads_(form.query.count().fixed()),
        width_(form.value.width().fixed()) {}

  Value* make() {
    for (const Heads* heads : {&form_.query, &form_.key, &form_.value}) {
      operands_.push_back(is_merged_ ? merged(patch_, *heads) : by_head(patch_, *heads));
    }
    if (form_.mask || has_cache()) operands_.push_back(form_.mask ? full_mask() : nullptr);
    if (has_cache()) operands_.append_range(Values{form_.key_cache.past, form_.value_cache.past});

    std::vector<Extent> doubtful;
    if (form_.owes_empty_results) doubtful = {form_.query.batch(), form_.query.length(), form_.key.length()};
    const Values results = unless_empty(
        patch_, graph_, doubtful, [&](Graph& branch) { return attend(branch); },
        [&](Graph& branch) { return empty_results(branch); });
    if (has_cache()) {
      patch_.replace(form_.key_cache.present, results[1]);
      patch_.replace(form_.value_cache.present, results[2]);
    }
    Value* y = results[0];
    if (form_.clears_nan_weights) {
      y = without_nan_weights(y, has_cache() ? Heads{results[2], identity_permutation(4)} : form_.value);
    }
    if (!is_merged_ || form_.query.perm.size() == 3) return y;
    return transpose(patch_, patch_.add("Reshape", {y, patch_.list({0, 0, heads_, width_})}), swap_of_heads());
  }

 private:
  bool has_cache() const { return form_.key_cache.past != nullptr; }

  // ONNX Runtime broadcasts a mask over the batch and the heads only.
  Value* full_mask() {
    Value* mask = with_rank(patch_, form_.mask, std::max<size_t>(*form_.mask->rank(), 2));
    std::vector<Extent> matrix{form_.query.length(), form_.total_length()};
    bool is_full = true;
    for (int64_t k = 0; k < 2; ++k) {
      const bool fits = mask->shape()->end()[k - 2] == matrix[k].size;
      if (fits) matrix[k] = 1;
      is_full &= fits;
    }
    return is_full ? mask : patch_.add("Expand", {mask, shape_from(patch_, graph_, matrix)});
  }

  Values attend(Graph& graph) {
    Attributes attributes = form_.attributes;
    if (is_merged_) {
      attributes.set("q_num_heads", heads_);
      attributes.set("kv_num_heads", form_.key.count().fixed());
    }
    const Node& node = patch_.add_node(graph, "Attention", operands_, attributes, has_cache() ? 3 : 1);
    return {node.outputs().begin(), node.outputs().end()};
  }

  // With no keys the result is zeros. Otherwise it is empty, as the query is, and nothing is added to a cache.
  Values empty_results(Graph& graph) {
    const Extent batch = form_.query.batch();
    const Extent length = form_.query.length();
    Values results{operands_[0]};
    const bool may_lack_only_keys = form_.key.length().may_be_zero() && form_.key.length().size != length.size;
    if (may_lack_only_keys || form_.query.width().fixed() != width_) {
      Value* shape = is_merged_ ? shape_from(patch_, graph_, {batch, length, heads_ * width_})
                                : shape_from(patch_, graph_, {batch, heads_, length, width_});
      const Tensor zero = TensorBuffer(operands_[0]->element_type(), {1}).finish();
      results[0] = patch_.add_node(graph, "ConstantOfShape", {shape}, {{"value", zero}}).output();
    }
    if (!has_cache()) return results;
    for (const auto& [heads, cache] : {std::pair(form_.key, form_.key_cache), {form_.value, form_.value_cache}}) {
      Value* shape = shape_from(patch_, graph_, {batch, heads.count(), Extent(cache.past, 2) + length, heads.width()});
      results.push_back(patch_.add_node(graph, "Reshape", {cache.past, shape}, {{"allowzero", 1}}).output());
    }
    return results;
  }

  // Weights of zero give zero, or NaN for a column of values that are not all finite. Where the weights are not NaN,
  // only such a column gives NaN.
  Value* without_nan_weights(Value* y, const Heads& values) {
    Value* sums = patch_.add("ReduceSum", {values.tensor, patch_.list({values.perm.end()[-2]})});
    Heads zeros{patch_.add("Sub", {sums, sums}), values.perm};
    if (const int64_t count = form_.value.count().fixed(); count != heads_) {
      Ints sources = identity_permutation(heads_);
      for (int64_t& head : sources) head /= heads_ / count;
      zeros.tensor = pick(patch_, zeros.tensor, values.perm[1], patch_.list(sources));
    }
    Value* fallback = is_merged_ ? merged(patch_, zeros) : by_head(patch_, zeros);
    return patch_.add("Where", {patch_.add("IsNaN", {y}), fallback, y});
  }

  const AttentionForm& form_;
  Patch& patch_;
  Graph& graph_;
  bool is_merged_;
  int64_t heads_;
  int64_t width_;
  Values operands_;
};

}  // namespace

Value* before_stacking(const Value* stack) {
  const Node* reshape = stack->rank() == 3 ? stack->produced_by("Reshape") : nullptr;
  if (!reshape || reshape->operand(0)->rank() != 4) return nullptr;
  const Shape& shape = *reshape->operand(0)->shape();
  return gives_size(*reshape, 1, shape[2]) && gives_size(*reshape, 2, shape[3]) ? reshape->operand(0) : nullptr;
}

bool unstacks(const Node& node, const Shape& shape) {
  return node.is("Reshape") && node.output()->rank() == 4 && gives_size(node, 1, shape[1]) &&
         gives_size(node, 2, shape[2]) && gives_size(node, 3, shape[3]);
}

Heads before_transposes(Heads heads) {
  if (Value* keys = before_stacked_transpose(heads.tensor)) {
    return before_transposes({keys, compose(Ints{0, 1, 3, 2}, heads.perm)});
  }
  const Node* node = heads.tensor->produced_by("Transpose");
  const auto perm = node && node->operand(0)->shape() ? permutation_of(*node) : std::nullopt;
  return perm ? before_transposes({node->operand(0), compose(*perm, heads.perm)}) : heads;
}

Extent AttentionForm::total_length() const {
  return key_cache.past ? Extent(key_cache.past, 2) + key.length() : key.length();
}

bool take_repeated_heads(AttentionForm& form, Patch& patch) {
  if (form.key.perm.size() != 4) return false;
  const Heads key = without_repeats(form.key, form.query, patch);
  const Heads value = without_repeats(form.value, form.query, patch);
  if (key.tensor == form.key.tensor || key.count().size != value.count().size) return false;
  form.key = key;
  form.value = value;
  return true;
}

bool take_cache(AttentionForm& form) {
  // With a cache, the op moves the diagonal of its causal mask.
  if (form.key.perm.size() != 4 || form.attributes.get_or<int64_t>("is_causal", 0) != 0) return false;
  const Node* keys = appending_node(form.key);
  const Node* values = appending_node(form.value);
  if (!keys || !values || keys == values) return false;
  const Heads key = before_transposes({keys->operand(1), form.key.perm});
  const Heads value = before_transposes({values->operand(1), form.value.perm});
  if (key.length().size != form.query.length().size || value.length().size != key.length().size) return false;
  form.key_cache = {keys->operand(0), keys->output()};
  form.value_cache = {values->operand(0), values->output()};
  form.key = key;
  form.value = value;
  return true;
}

bool is_better_merged(const AttentionForm& form) {
  int saved = 0;
  for (const Heads* heads : {&form.query, &form.key, &form.value}) {
    if (heads->count().fixed() == 0 || heads->width().fixed() == 0) return false;
    // With one step or one head, a Reshape stands for the Transpose.
    const bool is_either = (heads->length().size == 1 || heads->count().size == 1) && is_identity(heads->perm) &&
                           heads->tensor->producer() && only_reshapes(*heads->tensor->producer());
    saved += heads->perm == swap_of_heads() || is_either ? 1 : -1;
  }
  return saved > 0;
}

Value* make_attention(const AttentionForm& form, Patch& patch, Graph& graph) {
  return Maker(form, patch, graph).make();
}

}  // namespace regraft::passes
