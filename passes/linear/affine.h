#pragma once

#include <optional>
#include <span>
#include <vector>

#include "regraft/passes/nodes.h"

namespace regraft::passes::linear {

using Numbers = std::vector<double>;

// x * scale + shift, with one pair of numbers for all of x, or one for each position along an axis.
class Affine {
 public:
  explicit Affine(double scale = 1, double shift = 0) : scale_{scale}, shift_{shift} {}
  // Either list may have one number for all. The axis counts from the end, so broadcasting does not change it.
  Affine(Numbers scale, Numbers shift, int64_t axis);
  // Side by side along the axis. A part that is not uniform must lie along it.
  static Affine joined(std::span<const Affine> parts, const Ints& sizes, int64_t axis);

  int64_t axis() const { return axis_; }
  int64_t size() const { return std::ssize(scale_); }
  bool is_uniform() const { return size() == 1; }
  bool lies_along(int64_t axis) const { return is_uniform() || axis == axis_; }
  double scale(int64_t position) const { return scale_[is_uniform() ? 0 : position]; }
  double shift(int64_t position) const { return shift_[is_uniform() ? 0 : position]; }
  Numbers scales(int64_t count) const { return is_uniform() ? Numbers(count, scale_[0]) : scale_; }

  bool has_scale() const;
  bool has_shift() const;
  bool is_positive() const;
  double largest_scale() const;
  double least_scale() const;
  double largest_shift() const;

  Affine along(int64_t axis) const { return {scale_, shift_, axis}; }
  Affine without_shift() const { return {scale_, {0}, axis_}; }
  Affine with_shift_negated() const;
  // What does the same to a value that is first multiplied by `factor`.
  Affine after_scaling(double factor) const;
  // Not finite where the scale is 0.
  Affine inverted() const;
  Affine part(int64_t begin, int64_t count) const;

  bool operator==(const Affine&) const = default;

 private:
  Numbers scale_;
  Numbers shift_;
  int64_t axis_ = 0;
};

// A node that applies an Affine to one of its operands, and keeps that operand's shape.
struct AffineNode {
  size_t operand = 0;
  Affine affine;
};

// For Mul, Div, Add and Sub with a float constant, and BatchNormalization. Throws an Error that says why not, if the
// node is a near miss.
std::optional<AffineNode> as_affine(const Node& node);

// Whether the value has a position for each of the Affine's.
bool fits(const Affine& affine, const Value& value);

// These axes count from the end. Nothing if the rank is needed and unknown.
std::optional<int64_t> axis_from_end(const Node& node, const Value& value);
bool keeps_axis_whole(const Node& slice, int64_t axis);
// The fixed size of each value along an axis that counts from the end.
std::optional<Ints> sizes_along(std::span<Value* const> values, int64_t axis);

enum class Toward { Operand, Result };

// For a node that an Affine commutes with: the one that does the same on the node's other side.
std::optional<Affine> carried_across(const Node& node, const Affine& affine, Toward toward);

// Whether the use needs the elements of its value, and not only the shape.
bool reads_elements(const Use& use);
// The node that reads the value's elements, if they are read just once.
Node* element_reader(const Value& value);

}  // namespace regraft::passes::linear
