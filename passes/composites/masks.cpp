#include "regraft/passes/composites/masks.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "regraft/core/ops/math/numbers.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/passes/composites/making.h"
#include "regraft/passes/composites/terms.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

// The few numbers that a value's elements can be, none of them NaN. Nothing if they could be anything.
using Numbers = std::optional<std::vector<double>>;

// Of the last two axes. The diagonal belongs to the lower part.
enum class Part { Whole, Lower, Upper };

Numbers only(double number) { return std::vector{number}; }

void insert(Numbers& numbers, double number) {
  constexpr size_t kMost = 8;
  if (!numbers || std::ranges::contains(*numbers, number)) return;
  numbers->push_back(number);
  if (std::isnan(number) || numbers->size() > kMost) numbers.reset();
}

Numbers either(Numbers a, const Numbers& b) {
  if (!b) return std::nullopt;
  for (const double number : *b) insert(a, number);
  return a;
}

bool all_are(const Numbers& numbers, const std::function<bool(double)>& holds) {
  return numbers && std::ranges::all_of(*numbers, holds);
}

double rounded(double number, ElementType type) {
  if (type == ElementType::Bool) return number != 0;
  if (is_float(type)) return ops::rounded(type, number);
  // Small whole numbers are the same in every integer type.
  return number >= 0 && number < 128 && number == std::trunc(number) && bit_width(type) >= 8 ? number : NAN;
}

Numbers of_constant(const Tensor& tensor, Part part) {
  constexpr int64_t kLargest = 1 << 22;
  if (tensor.count() > kLargest || tensor.type() == ElementType::String) return std::nullopt;
  Numbers numbers(std::in_place);
  const std::vector<double> elements = tensor.to_doubles();
  for (int64_t k = 0; k < tensor.count() && numbers; ++k) {
    if (part != Part::Whole) {
      const int64_t width = tensor.shape().back();
      if ((k % width > k / width % tensor.shape().end()[-2]) != (part == Part::Upper)) continue;
    }
    insert(numbers, elements[k]);
  }
  return numbers;
}

bool has_same_matrix_shape(const Value* a, const Value* b) {
  return a->rank() >= 2 && b->rank() >= 2 &&
         std::equal(a->shape()->end() - 2, a->shape()->end(), b->shape()->end() - 2);
}

bool takes_top_left(const Node& slice) {
  const auto axes = slice_axes(slice);
  return axes && slice.operand(0)->rank() >= 2 &&
         std::ranges::all_of(*axes, [](const SliceAxis& axis) { return axis.start == 0 && axis.step == 1; });
}

using Arithmetic = double (*)(double, double);

Arithmetic arithmetic_of(const Node& node) {
  if (node.is("Add")) return [](double a, double b) { return a + b; };
  if (node.is("Sub")) return [](double a, double b) { return a - b; };
  if (node.is("Mul") || node.is("And")) return [](double a, double b) { return a * b; };
  if (node.is("Or")) return [](double a, double b) { return std::max(a, b); };
  if (node.is("Equal")) return [](double a, double b) -> double { return a == b; };
  return nullptr;
}

class Possibilities {
 public:
  Numbers of(const Value* value, Part part) {
    Numbers numbers;
    if (value->constant()) {
      numbers = of_constant(*value->constant(), part);
    } else if (value->producer() && --nodes_left_ >= 0) {
      numbers = of(*value->producer(), part);
    }
    return numbers || value->element_type() != ElementType::Bool ? numbers : either(only(0), only(1));
  }

 private:
  // For an operand whose elements keep their places, unless they are broadcast.
  Numbers of_operand(const Node& node, size_t index, Part part) {
    return of(node.operand(index), has_same_matrix_shape(node.operand(index), node.output()) ? part : Part::Whole);
  }

  Numbers combined(const Node& node, const Numbers& a, const Numbers& b, Arithmetic arithmetic) {
    if (!a || !b) return std::nullopt;
    Numbers numbers(std::in_place);
    for (const double x : *a) {
      for (const double y : *b) insert(numbers, rounded(arithmetic(x, y), node.output()->element_type()));
    }
    return numbers;
  }

  Numbers of_trilu(const Node& node, Part part) {
    const bool is_upper = node.attribute<int64_t>("upper") != 0;
    const auto offset = node.operand(1) ? known_int(node.operand(1)) : 0;
    if (part == Part::Whole || offset != (is_upper ? 1 : 0)) return either(only(0), of_operand(node, 0, part));
    return is_upper == (part == Part::Upper) ? of_operand(node, 0, part) : only(0);
  }

  Numbers of_where(const Node& node, Part part) {
    const Numbers conditions = of_operand(node, 0, part);
    if (!conditions) return std::nullopt;
    Numbers numbers(std::in_place);
    const Node* test = node.operand(0)->produced_by("Cast");
    const bool else_is_zero = test && test->operand(0) == node.operand(2);
    for (const double condition : *conditions) {
      const bool is_zero = condition == 0 && else_is_zero;
      numbers = either(numbers, is_zero ? only(0) : of_operand(node, condition != 0 ? 1 : 2, part));
    }
    return numbers;
  }

  Numbers of(const Node& node, Part part) {
    if (node.is("Where")) return of_where(node, part);
    if (node.is("Trilu")) return of_trilu(node, part);
    if (node.is("ConstantOfShape")) {
      const auto* value = node.attributes().find<Tensor>("value");
      return value ? of_constant(*value, Part::Whole) : only(0);
    }
    if (node.is("Slice")) return of(node.operand(0), takes_top_left(node) ? part : Part::Whole);
    if (node.is("Transpose") || node.is("Gather") || node.is("Tile")) return of(node.operand(0), Part::Whole);
    if (node.is("Expand") || only_reshapes(node)) return of_operand(node, 0, part);
    if (node.is("Cast")) return combined(node, of_operand(node, 0, part), only(0), [](double a, double) { return a; });
    if (node.is("Not"))
      return combined(node, of_operand(node, 0, part), only(0), [](double a, double) { return 1 - a; });
    const Arithmetic arithmetic = arithmetic_of(node);
    return arithmetic ? combined(node, of_operand(node, 0, part), of_operand(node, 1, part), arithmetic) : std::nullopt;
  }

  int nodes_left_ = 100;
};

Numbers possible_numbers(const Value* value, Part part = Part::Whole) { return Possibilities().of(value, part); }

// The condition under which a key is seen, if the bias just chooses between 0 and minus infinity.
Value* as_condition(const Value* bias) {
  const Node* where = bias->produced_by("Where");
  const bool is_choice = where && scalar_operand(*where, 1) == 0 && scalar_operand(*where, 2) == -INFINITY;
  return is_choice && where->operand(0)->rank() == bias->rank() ? where->operand(0) : nullptr;
}

Value* scaled_choice(Patch& patch, Value* bias, double factor) {
  const Node* where = bias->produced_by("Where");
  if (!where || !where->operand(1)->constant() || !where->operand(2)->constant()) {
    return patch.add("Mul", {bias, filled(patch, bias, factor)});
  }
  return patch.add("Where", {where->operand(0), scaled_choice(patch, where->operand(1), factor),
                             scaled_choice(patch, where->operand(2), factor)});
}

}  // namespace

double lowest_of(ElementType type) { return -ops::largest_float(type); }

bool is_causal(const Value* bias) {
  const double lowest = lowest_of(bias->element_type());
  return bias->rank() >= 2 &&
         all_are(possible_numbers(bias, Part::Upper), [&](double number) { return number <= lowest / 2; }) &&
         all_are(possible_numbers(bias, Part::Lower), [](double number) { return number == 0; });
}

bool keeps_softmax_defined(const Value* bias) {
  return all_are(possible_numbers(bias), [](double number) { return number < INFINITY; });
}

Value* as_attention_mask(Patch& patch, Value* bias, HiddenRows hidden_rows) {
  const Numbers numbers = possible_numbers(bias);
  const double lowest = lowest_of(bias->element_type());
  const double roundoff = unit_roundoff(bias->element_type());
  // In f16 a low mask swallows the scores of a whole row, but not where a runtime adds in f32, as ONNX Runtime does.
  const auto spares_scores = [](double number) { return number > -1 || std::isinf(number); };
  if (bias->element_type() == ElementType::F16 && !all_are(numbers, spares_scores)) {
    Value* top = patch.add("ReduceMax", {bias, patch.list({-1})});
    if (hidden_rows == HiddenRows::Zeros) top = patch.add("Max", {top, filled(patch, bias, lowest)});
    return patch.add("Sub", {bias, top});
  }
  if (hidden_rows == HiddenRows::Nan && !all_are(numbers, [](double number) { return number > -INFINITY; })) {
    // Softmax ignores a shift of a whole row. This one lifts the lowest float by a step, and makes infinity NaN.
    Value* top = patch.add("ReduceMax", {bias, patch.list({-1})});
    return patch.add("Sub", {bias, patch.add("Mul", {top, filled(patch, bias, roundoff)})});
  }
  if (Value* condition = as_condition(bias)) return condition;
  if (all_are(numbers, [&](double number) { return number != lowest; })) return bias;
  // Each number moves one step toward zero.
  return scaled_choice(patch, bias, 1 - roundoff);
}

}  // namespace regraft::passes
