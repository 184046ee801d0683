#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "regraft/core/axes.h"
#include "regraft/core/dim.h"
#include "regraft/core/element_type.h"

namespace regraft {

using Shape = std::vector<Dim>;

Shape to_shape(std::span<const int64_t> sizes);
// Nothing unless every entry is a constant.
std::optional<Ints> to_ints(std::span<const Dim> dims);
Dim product(std::span<const Dim> dims);
bool identical(std::span<const Dim> a, std::span<const Dim> b);
// As NumPy does. Throws an Error if two fixed sizes clash.
Shape broadcast(const Shape& a, const Shape& b);

// What is known of a value's type. Any part may be unknown.
struct Type {
  enum class Kind { Unknown, Tensor, Sequence, Optional, Map, SparseTensor };

  Kind kind = Kind::Unknown;
  // Of a tensor, or of a map's keys.
  ElementType element = ElementType::Unknown;
  // Nothing if the rank is unknown.
  std::optional<Shape> shape;
  // What holds for every item of a sequence or a map, or for an optional's content. Set for exactly those kinds.
  std::shared_ptr<const Type> item;

  static Type tensor(ElementType element, std::optional<Shape> shape = std::nullopt);
  static Type sequence(Type item);
  static Type optional(Type item);
  static Type map(ElementType key, Type item);

  bool is_tensor() const { return kind == Kind::Tensor; }
  std::optional<size_t> rank() const { return shape ? std::optional(shape->size()) : std::nullopt; }
  std::optional<Ints> fixed_shape() const { return shape ? to_ints(*shape) : std::nullopt; }
  // The same kind and element types, with no shapes.
  Type without_shape() const;
  bool identical(const Type& other) const;
};

// The most that can be said of a value that has either type.
Type common_type(const Type& a, const Type& b);
// Whether no value can have both types.
bool contradict(const Type& a, const Type& b);

}  // namespace regraft
