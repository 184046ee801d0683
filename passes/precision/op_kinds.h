#pragma once

#include "regraft/core/graph.h"

// How each op bears half precision.
namespace regraft::passes::precision {

enum class Kind {
  Product,    // sums products: this is where f16 pays
  Ordinary,   // works in either precision
  Squashing,  // the same, and its result is moderate whatever its operands
  Norm,       // needs f32 within, and its result is moderate
  Widening,   // needs f32, and its result may lie beyond the range of f16
  Other,      // stays in f32: it needs the precision, or regraft does not know that runtimes have it in f16
};

Kind kind_of(const Node& node);
inline bool may_be_half(Kind kind) { return kind <= Kind::Squashing; }

// Whether the operand is a position, a size, an angle or a scale, of which a rounding error makes something else.
bool needs_exact_operand(const Node& node, size_t index);
// Whether the operand is f32 even where the op computes in f16.
bool is_always_float(const Node& node, size_t index);
// It looks at no element of its operand.
bool reads_only_shape(const Node& node);
// A Cast, or the layer that stands for one.
bool is_cast(const Node& node);

}  // namespace regraft::passes::precision
