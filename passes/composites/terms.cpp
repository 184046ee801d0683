#include "regraft/passes/composites/terms.h"

#include <algorithm>
#include <cmath>

namespace regraft::passes {
namespace {

constexpr size_t kGate = 4;

std::optional<Polynomial> times(const Polynomial& a, const Polynomial& b) {
  Polynomial result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t k = 0; k < b.size(); ++k) {
      if (a[i] == 0 || b[k] == 0) continue;
      if (i % kGate + k % kGate >= kGate || i + k >= result.size()) return std::nullopt;
      result[i + k] += a[i] * b[k];
    }
  }
  return result;
}

std::optional<Polynomial> plus(Polynomial a, const Polynomial& b, double sign) {
  for (size_t k = 0; k < a.size(); ++k) {
    // A term that cancels still turns an infinity into NaN.
    if (k > 0 && a[k] != 0 && a[k] + sign * b[k] == 0) return std::nullopt;
    a[k] += sign * b[k];
  }
  return a;
}

struct Expansion {
  const Value* x;
  const Value* gate;
  int nodes_left = 24;

  std::optional<Polynomial> of_operand(const Node& node, size_t index) {
    const auto number = scalar_operand(node, index);
    if (!number) return of(node.operand(index));
    return std::isfinite(*number) && *number != 0 ? std::optional(Polynomial{*number}) : std::nullopt;
  }

  std::optional<Polynomial> of(const Value* value) {
    if (value == x) return Polynomial{0, 1};
    if (value == gate) return Polynomial{0, 0, 0, 0, 1};
    const Node* node = value->producer();
    if (!node || --nodes_left < 0) return std::nullopt;
    if (const auto multiple = as_multiple(value)) {
      return of(multiple->value).and_then([&](const Polynomial& base) { return times(base, {multiple->factor}); });
    }
    if (!node->is("Add") && !node->is("Sub") && !node->is("Mul") && !node->is("Pow")) return std::nullopt;
    const auto a = of_operand(*node, 0);
    const auto b = a ? of_operand(*node, 1) : std::nullopt;
    if (!b) return std::nullopt;
    if (node->is("Mul")) return times(*a, *b);
    if (!node->is("Pow")) return plus(*a, *b, node->is("Add") ? 1 : -1);
    const auto square = times(*a, *a);
    if (square && *b == Polynomial{3}) return times(*square, *a);
    return *b == Polynomial{2} ? square : std::nullopt;
  }
};

}  // namespace

Value* other_operand(const Node& node, const Value* value) { return node.operand(node.operand(0) == value ? 1 : 0); }

std::optional<double> scalar_operand(const Node& node, size_t index) {
  const Tensor* tensor = node.operand(index) ? node.operand(index)->constant() : nullptr;
  if (!tensor || tensor->count() != 1) return std::nullopt;
  const auto is_as_wide = [&](const Use* use) {
    return use != node.inputs()[index] && use->value() && use->value()->rank() >= tensor->rank();
  };
  return tensor->rank() == 0 || std::ranges::any_of(node.inputs(), is_as_wide) ? tensor->splat() : std::nullopt;
}

double unit_roundoff(ElementType type) {
  using enum ElementType;
  return type == F64 ? 0x1p-53 : type == F32 ? 0x1p-24 : type == F16 ? 0x1p-11 : 0x1p-8;
}

bool agree(double a, double b, ElementType type) {
  const double roundings = bit_width(type) < 32 ? 3 : 8;
  return std::abs(a - b) <= roundings * unit_roundoff(type) * std::abs(b);
}

Shape given_data(Shape sizes, const Shape& nonzero) {
  const auto narrowed = [&](Symbol symbol) -> std::optional<Dim> {
    if (!symbol.is_size() || !std::ranges::contains(nonzero, Dim(symbol))) return std::nullopt;
    symbol.range.min = std::max<int64_t>(symbol.range.min, 1);
    return Dim(symbol);
  };
  for (Dim& size : sizes) size = size.substitute(narrowed);
  return sizes;
}

std::optional<Scaled> as_multiple(const Value* value) {
  const Node* node = value->producer();
  if (!node || !is_float(value->element_type())) return std::nullopt;
  if (node->is("Neg")) return Scaled{node->operand(0), -1};
  if (!node->is("Mul") && !node->is("Div")) return std::nullopt;
  for (size_t k = node->is("Mul") ? 0 : 1; k < 2; ++k) {
    const double number = scalar_operand(*node, k).value_or(0);
    if (std::isfinite(number) && number != 0)
      return Scaled{node->operand(1 - k), node->is("Mul") ? number : 1 / number};
  }
  return std::nullopt;
}

Scaled without_factors(Value* value) {
  Scaled all{value};
  while (const auto step = as_multiple(all.value)) all = {step->value, all.factor * step->factor};
  return all;
}

Value* base_of_square(const Value* value) {
  const Node* node = value->producer();
  if (!node) return nullptr;
  const bool is_square =
      node->is("Mul") ? node->operand(0) == node->operand(1) : node->is("Pow") && scalar_operand(*node, 1) == 2;
  return is_square ? node->operand(0) : nullptr;
}

std::optional<Polynomial> as_polynomial(const Value* value, const Value* x, const Value* gate) {
  return Expansion{x, gate}.of(value);
}

std::optional<double> ratio(const Polynomial& polynomial, const Polynomial& shape, ElementType type) {
  double factor = 0;
  for (size_t k = 0; k < shape.size(); ++k) {
    if (factor == 0 && shape[k] != 0) factor = polynomial[k] / shape[k];
    if (!agree(polynomial[k], factor * shape[k], type)) return std::nullopt;
  }
  const bool lacks_a_term = std::ranges::count(polynomial, 0.0) != std::ranges::count(shape, 0.0);
  return factor == 0 || lacks_a_term ? std::nullopt : std::optional(factor);
}

}  // namespace regraft::passes
