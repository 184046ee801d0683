#pragma once

#include <optional>

#include "regraft/passes/composites/making.h"

// An Attention that is yet to be made, and the work on its operands that it can take over.
namespace regraft::passes {

// A query, key or value: `tensor`, transposed by `perm`, is [batch, heads, length, width].
// With rank 3 there is one head, and no axis for it.
struct Heads {
  Value* tensor = nullptr;
  Ints perm;

  Extent batch() const { return {tensor, perm[0]}; }
  Extent count() const { return perm.size() == 3 ? Extent(1) : Extent(tensor, perm[1]); }
  Extent length() const { return {tensor, perm.end()[-2]}; }
  Extent width() const { return {tensor, perm.back()}; }
};

// Some models reshape [batch, heads, m, n] to a stack of matrices, [batch * heads, m, n]. This gives the former, or
// null.
Value* before_stacking(const Value* stack);
// Whether the node reshapes such a stack back to `shape`.
bool unstacks(const Node& node, const Shape& shape);

// The same operand, from before any Transposes that give it.
Heads before_transposes(Heads heads);

// What a key or a value is appended to, and the Concat's result.
struct Cache {
  Value* past = nullptr;
  Value* present = nullptr;
};

struct AttentionForm {
  Heads query;
  Heads key;
  Heads value;
  Cache key_cache;
  Cache value_cache;
  // In the op's own terms, except that its axes may have size 1.
  Value* mask = nullptr;
  // All but the numbers of heads.
  Attributes attributes;
  // The op fails on empty operands in ONNX Runtime. This says that the original may not.
  bool owes_empty_results = false;
  // A row of weights that is NaN counts as zeros.
  bool clears_nan_weights = false;

  Extent total_length() const;
};

// Each returns whether it changed the form.
bool take_repeated_heads(AttentionForm& form, Patch& patch);
bool take_cache(AttentionForm& form);
// Whether the op's 3-D form, with the heads side by side, saves Transposes.
bool is_better_merged(const AttentionForm& form);

// Gives the result, with the axes of the query, and replaces the caches' Concats.
Value* make_attention(const AttentionForm& form, Patch& patch, Graph& graph);

}  // namespace regraft::passes
