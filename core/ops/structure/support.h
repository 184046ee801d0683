#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "regraft/core/evaluate.h"
#include "regraft/core/ops/operands.h"

// What the structure ops share. Most have one function from shapes to a shape, which inference calls with symbols
// and the kernel with numbers.
namespace regraft::ops {

// Makes each output a tensor of an operand's element type. Gives that operand's shape, or null.
const Shape* inherit_element_type(const Node& node, std::span<Facts> outputs, size_t operand = 0);
// For an op that keeps its first operand's type and shape.
void infer_like_input(const Node& node, std::span<Facts> outputs);

// Gives the outputs, whose shapes are set, their contents. The op must do nothing with the elements of the `moved`
// operands but place them, among zeros. Its kernel is run on labels that stand for those elements.
void trace_contents(const Node& node, std::span<Facts> outputs, std::span<const size_t> moved);
inline void trace_contents(const Node& node, std::span<Facts> outputs, std::initializer_list<size_t> moved = {0}) {
  trace_contents(node, outputs, std::span(moved));
}

inline Shape unknown_sizes(size_t rank) { return Shape(rank, Dim::unknown()); }
inline Shape shape_of(const Tensor& tensor) { return to_shape(tensor.shape()); }
// For a shape that was computed from numbers. Throws an Error if a size is negative, or the count overflows.
Ints fixed(const Shape& shape);
// Throws an Error if one is provably negative.
void require_sizes(std::span<const Dim> sizes, std::string_view what);
// Throws an Error if they provably differ.
void require_equal(const Dim& a, const Dim& b, std::string_view what);

// An operand that must be a vector of integers.
Ints list_operand(const Call& call, size_t index);
// An operand that must have one integer, whatever its rank.
int64_t int_operand(const Call& call, size_t index);

inline bool never_fails(const Node& /*node*/) { return false; }
// For an op whose inference checks all that its kernel does, once it knows the result's rank.
inline bool fails_unless_ranked(const Node& node) { return !node.output()->shape(); }
// Whether the value is a vector whose elements are provably not negative.
bool is_list_of_sizes(const Value* value);

}  // namespace regraft::ops
