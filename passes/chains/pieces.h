#pragma once

#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "regraft/core/patch.h"

namespace regraft::passes {

// Consecutive positions of a tensor along one axis.
struct Piece {
  Value* whole = nullptr;
  int64_t axis = 0;
  Dim start;
  Dim length;
  // A Gather at a scalar index drops the axis.
  bool keeps_axis = true;

  Dim end() const { return start + length; }
  const Dim& size_of_whole() const { return (*whole->shape())[axis]; }
  bool is_fixed() const { return start.constant() && length.constant(); }
};

// For the result of a Slice, a Split or a Gather that is one.
std::optional<Piece> piece_of(const Value& value);

// Where the parts of Splits and Concats start. A rewrite keeps one for a sweep, so that a node of thousands of parts is
// measured once.
class Offsets {
 public:
  // The same as the free function.
  std::optional<Piece> piece_of(const Value& value);
  // An operand of the Concat such that all before it end before this position, and where it starts.
  std::pair<size_t, Dim> skip_to(const Node& concat, const Dim& position);

 private:
  std::unordered_map<const Node*, std::vector<Dim>> starts_;
  // Of the Concat's leading operands that have a fixed size.
  std::unordered_map<const Node*, Ints> ends_;
};

// The whole, or a Slice of it. Null if that would need bounds that are not constants.
Value* cut_out(Patch& patch, const Piece& piece);

// The node's `axis`, counted from the front. Throws an Error if the rank is unknown.
int64_t axis_of(const Node& node);

}  // namespace regraft::passes
