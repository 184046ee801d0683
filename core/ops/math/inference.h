#pragma once

#include <optional>
#include <span>

#include "regraft/core/graph.h"
#include "regraft/core/ops/operands.h"

// What the inference of the ops that compute has in common.
namespace regraft::ops {

inline bool never_fails(const Node& /*node*/) { return false; }
inline bool flag(const Node& node, std::string_view name) { return node.attributes().get_or<int64_t>(name, 0) != 0; }

// Throws an Error if the operand is left out.
inline ElementType operand_type(const Node& node, size_t index) { return required_operand(node, index).element_type(); }
inline const std::optional<Shape>& operand_shape(const Node& node, size_t index) {
  return required_operand(node, index).shape();
}
// Of operands that must have one type: the first that is known, from operand `first` on.
ElementType shared_type(const Node& node, size_t first = 0);
// The type that an attribute names, or `fallback` where that is absent or zero.
ElementType type_attribute(const Node& node, std::string_view name, ElementType fallback = ElementType::Unknown);

// The first result has the first operand's type and shape.
void infer_like_operand(const Node& node, std::span<Facts> outputs);

// Works out one element of a result from the same element of each operand.
using ElementRule = Dim (*)(const Node& node, std::span<const Dim> elements);
// For a result that has the shape that all operands broadcast to.
void infer_broadcast(const Node& node, Facts& output, ElementType type, ElementRule rule = nullptr);

bool provably_broadcast(std::span<const Dim> a, std::span<const Dim> b);
bool may_not_broadcast(const Node& node);

// Rounds toward zero.
Dim truncating_div(const Dim& a, const Dim& b);

}  // namespace regraft::ops
