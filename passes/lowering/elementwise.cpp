// Arithmetic, comparisons and activations. Those that are not here go by ONNX's definitions.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "regraft/core/forbidding.h"
#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

using enum ElementType;

bool on_floats(const Builder& b) { return is_float(b.in()->element_type()); }

// In the spelling that ONNX Runtime fuses again.
Results lower_gelu(Builder& b) {
  Value* x = b.in();
  Value* curve = nullptr;
  if (b.text("approximate") == "tanh") {
    constexpr double kCubic = 0.044715;
    Value* cubic = b.op("Mul", {b.op("Pow", {x, b.like(x, 3)}), b.like(x, kCubic)});
    curve = b.op("Tanh", {b.op("Mul", {b.op("Add", {x, cubic}), b.like(x, std::sqrt(2 / std::numbers::pi))})});
  } else {
    curve = b.op("Erf", {b.op("Div", {x, b.like(x, std::numbers::sqrt2)})});
  }
  return b.op("Mul", {b.op("Mul", {x, b.like(x, 0.5)}), b.op("Add", {curve, b.like(x, 1)})});
}

// ONNX's definition overflows.
Results lower_softplus(Builder& b) {
  Value* x = b.in();
  Value* small = b.op("Exp", {b.op("Neg", {b.op("Abs", {x})})});
  Value* sum = b.op("Add", {small, b.like(x, 1)});
  // What the sum has rounded away is all that there is to a small result.
  Value* lost = b.op("Sub", {small, b.op("Sub", {sum, b.like(x, 1)})});
  return b.op("Add", {b.op("Relu", {x}), b.op("Add", {b.op("Log", {sum}), b.op("Div", {lost, sum})})});
}

Results lower_sigmoid(Builder& b) {
  return b.op("Reciprocal", {b.op("Add", {b.op("Exp", {b.op("Neg", {b.in()})}), b.like(b.in(), 1)})});
}

Results lower_tanh(Builder& b) {
  Value* two = b.like(b.in(), 2);
  return b.op("Sub", {b.op("Mul", {b.op("Sigmoid", {b.op("Mul", {b.in(), two})}), two}), b.like(two, 1)});
}

Results lower_leaky_relu(Builder& b) {
  Value* x = b.in();
  Value* slope = b.node().is("PRelu") ? b.in(1) : b.like(x, b.real("alpha"));
  // In the sum, a slope that is not finite would spoil the positive elements too.
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (on_floats(b) && !(slope->constant() && std::ranges::all_of(slope->constant()->to_doubles(), is_finite)))
    return b.op("Where", {b.op("Greater", {x, b.like(x, 0)}), x, b.op("Mul", {x, slope})});
  return b.op("Add", {b.op("Relu", {x}), b.op("Mul", {b.op("Min", {x, b.like(x, 0)}), slope})});
}

Results lower_clip(Builder& b) {
  Value* x = b.in();
  const auto bound = [&](size_t index) { return b.reshape(b.in(index), b.list({})); };
  if (b.in(1)) x = b.op("Max", {x, bound(1)});
  return b.in(2) ? b.op("Min", {x, bound(2)}) : x;
}

Value* extreme_of(Builder& b, Value* left, Value* right) {
  const bool is_max = b.node().is("Max");
  if (left->constant() && left->rank() == 0) std::swap(left, right);
  if (right->constant() && right->rank() == 0 && left->element_type() == F32) {
    // Clip has no other way to leave a side open in every opset.
    Value* open = b.like(left, is_max ? HUGE_VAL : -HUGE_VAL);
    try {
      if (!std::isnan(right->constant()->to_doubles()[0]))
        return b.op("Clip", {left, is_max ? right : open, is_max ? open : right});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Where may serve.
    }
  }
  Value* takes_right = b.op(is_max ? "Less" : "Greater", {left, right});
  if (on_floats(b)) takes_right = b.op("Or", {takes_right, b.op("IsNaN", {right})});
  return b.op("Where", {takes_right, right, left});
}

Results lower_variadic(Builder& b) {
  const Node& node = b.node();
  Value* result = b.in();
  for (size_t k = 1; k < node.operand_count(); ++k) {
    result = node.is("Sum") || node.is("Mean") ? b.op("Add", {result, b.in(k)}) : extreme_of(b, result, b.in(k));
  }
  return node.is("Mean") ? b.op("Div", {result, b.like(result, static_cast<double>(node.operand_count()))}) : result;
}

Results lower_neg(Builder& b) { return b.op("Mul", {b.in(), b.like(b.in(), -1)}); }

Results lower_sub(Builder& b) { return b.op("Add", {b.in(), b.op("Mul", {b.in(1), b.like(b.in(1), -1)})}); }

Results lower_reciprocal(Builder& b) { return b.op("Div", {b.like(b.in(), 1), b.in()}); }

Results lower_div(Builder& b) {
  require(on_floats(b), "it divides integers");
  return b.op("Mul", {b.in(), b.op("Reciprocal", {b.in(1)})});
}

Results lower_abs(Builder& b) { return b.op("Max", {b.in(), b.op("Neg", {b.in()})}); }

Results lower_pow(Builder& b) {
  Value* x = b.in();
  Value* exponent = b.in(1);
  const auto power = exponent->constant() && exponent->rank() <= x->rank().value_or(0) && known_count(exponent) == 1
                         ? exponent->constant()->splat()
                         : std::nullopt;
  for (const int times : {1, 2, 3, 4}) {
    if (power != times) continue;
    Value* result = x;
    for (int k = 1; k < times; ++k) result = b.op("Mul", {result, x});
    return result;
  }
  const ElementType type = x->element_type();
  require((type != exponent->element_type() || !on_floats(b)) && !is_forbidden(b.node(), b.patch().target()),
          "its exponent is not 1, 2, 3 or 4");
  const bool fits = holds_every_value(type, exponent->element_type()) ||
                    (power && on_floats(b) && b.like(x, *power)->constant()->splat() == power);
  const ElementType common = on_floats(b) && fits ? type : F64;
  return b.cast(b.op("Pow", {b.cast(x, common), b.cast(exponent, common)}), type);
}

Results lower_sign(Builder& b) {
  Value* x = b.in();
  Value* zero = b.like(x, 0);
  Value* sign = b.op("Sub", {b.cast(b.op("Greater", {x, zero}), I32), b.cast(b.op("Less", {x, zero}), I32)});
  sign = b.cast(sign, x->element_type());
  return on_floats(b) ? b.op("Where", {b.op("IsNaN", {x}), x, sign}) : sign;
}

// Halves go to the even neighbour.
Results lower_round(Builder& b) {
  Value* half = b.like(b.in(), 0.5);
  Value* below = b.op("Floor", {b.in()});
  Value* rest = b.op("Sub", {b.in(), below});
  Value* halved = b.op("Mul", {below, half});
  Value* is_odd = b.op("Greater", {halved, b.op("Floor", {halved})});
  Value* is_up =
      b.op("Or", {b.op("Greater", {rest, half}), b.op("And", {is_odd, b.op("Not", {b.op("Less", {rest, half})})})});
  return b.op("Add", {below, b.cast(is_up, below->element_type())});
}

Results lower_ceil(Builder& b) { return b.op("Neg", {b.op("Floor", {b.op("Neg", {b.in()})})}); }

Results lower_mod(Builder& b) {
  require(is_integer(b.in()->element_type()), "no other op gives the exact remainder of floats");
  const auto remainder = [&](Value* x) { return b.op("Sub", {x, b.op("Mul", {b.op("Div", {x, b.in(1)}), b.in(1)})}); };
  Value* rest = remainder(b.in());
  if (b.integer("fmod") != 0 || !is_signed_integer(rest->element_type())) return rest;
  Value* zero = b.like(rest, 0);
  Value* differs = b.op("Xor", {b.op("Less", {rest, zero}), b.op("Less", {b.in(1), zero})});
  Value* wraps = b.cast(b.op("And", {differs, b.cast(rest, Bool)}), rest->element_type());
  return b.op("Add", {rest, b.op("Mul", {wraps, b.in(1)})});
}

Results lower_is_nan(Builder& b) {
  Value* x = b.in();
  return b.op("Not", {b.op("Or", {b.op("Less", {x, b.like(x, 1)}), b.op("Greater", {x, b.like(x, 0)})})});
}

Results lower_is_inf(Builder& b) {
  Value* x = b.in()->element_type() == F64 ? b.in() : b.cast(b.in(), F32);
  const double largest =
      x->element_type() == F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  Value* above = b.op("Greater", {x, b.like(x, b.integer("detect_positive") ? largest : HUGE_VAL)});
  return b.op("Or", {above, b.op("Less", {x, b.like(x, b.integer("detect_negative") ? -largest : -HUGE_VAL)})});
}

Results lower_equal(Builder& b) {
  const Values operands = b.node().operands();
  require(b.in()->element_type() != String, "no other op compares strings");
  if (b.in()->element_type() == Bool) return b.op("Not", {b.op("Xor", operands)});
  Value* differ = b.op("Or", {b.op("Less", operands), b.op("Greater", operands)});
  if (on_floats(b)) differ = b.op("Or", {differ, b.op("Or", {b.op("IsNaN", {b.in(0)}), b.op("IsNaN", {b.in(1)})})});
  return b.op("Not", {differ});
}

Results lower_or_equal(Builder& b) {
  const Values operands = b.node().operands();
  const bool is_less = b.node().is("LessOrEqual");
  if (is_integer(b.in()->element_type())) return b.op("Not", {b.op(is_less ? "Greater" : "Less", operands)});
  return b.op("Or", {b.op(is_less ? "Less" : "Greater", operands), b.op("Equal", operands)});
}

Results swap_comparison(Builder& b) {
  if (!is_forbidden(b.node(), b.patch().target())) return {};
  return b.op(b.node().is("Less") ? "Greater" : "Less", {b.in(1), b.in(0)});
}

// For opsets that order only floats. Where two i64 round to one float, their difference is small.
Results order_by_floats(Builder& b) {
  if (b.in()->element_type() != I64) return {};
  const Name op = b.node().op();
  Value* left = b.cast(b.in(0), F32);
  Value* right = b.cast(b.in(1), F32);
  Value* closely = b.op(op, {b.cast(b.op("Sub", {b.in(0), b.in(1)}), F32), b.like(left, 0)});
  return b.op("Or", {b.op(op, {left, right}), b.op("And", {b.op("Not", {b.op(op, {right, left})}), closely})});
}

Results lower_logic(Builder& b) {
  const Node& node = b.node();
  if (node.is("Not")) return b.op("Xor", {b.in(), b.like(b.in(), 1)});
  const Values numbers{b.cast(b.in(0), I32), b.cast(b.in(1), I32)};
  return b.cast(b.op(node.is("And") ? "Mul" : node.is("Or") ? "Add" : "Sub", numbers), Bool);
}

// Arithmetic would spread a NaN or an infinity from the side that is not chosen, so floats are gathered.
Results lower_where(Builder& b) {
  Value* choice = b.in();
  const ElementType type = b.in(1)->element_type();
  if (type == Bool) return b.op("Or", {b.op("And", {choice, b.in(1)}), b.op("And", {b.op("Not", {choice}), b.in(2)})});
  const auto weighted = [&](Value* first, Value* second) {
    const auto kept_if = [&](Value* test, Value* side) {
      return b.op("Mul", {b.cast(test, side->element_type()), side});
    };
    return b.op("Add", {kept_if(choice, first), kept_if(b.op("Not", {choice}), second)});
  };
  if (type == I32 || type == I64) return weighted(b.in(1), b.in(2));
  Values flat;
  Values places;
  Value* start = b.list({0});
  for (Value* side : {b.in(1), b.in(2)}) {
    Value* count = b.count(side, 0, rank_of(side));
    flat.push_back(b.reshape(side, count));
    places.push_back(b.reshape(b.op("Add", {b.positions(count), start}), b.shape(side)));
    start = count;
  }
  return b.gather(b.concat(flat), 0, weighted(places[0], places[1]));
}

Results lower_dropout(Builder& b) {
  require(!b.in(2) || known_int(b.in(2)) == 0, "it may be in training mode");
  if (!b.wants(1)) return b.in();
  return Values{b.in(), b.op("ConstantOfShape", {b.shape(b.in())}, {{"value", Tensor::scalar(true).reshaped({1})}})};
}

Results lower_cast(Builder& b) {
  require(b.in()->element_type() == b.node().output()->element_type(), "no other op changes an element type");
  return b.in();
}

Results lower_identity(Builder& b) { return b.in(); }

}  // namespace

Table elementwise_lowerings() {
  return {
      {"lower-gelu", {"Gelu"}, lower_gelu},
      {"lower-softplus", {"Softplus"}, lower_softplus},
      {"lower-sigmoid", {"Sigmoid"}, lower_sigmoid},
      {"lower-tanh", {"Tanh"}, lower_tanh},
      {"lower-leaky-relu", {"LeakyRelu", "PRelu"}, lower_leaky_relu},
      {"lower-clip", {"Clip"}, lower_clip},
      {"lower-variadic", {"Sum", "Mean", "Max", "Min"}, lower_variadic},
      {"lower-neg", {"Neg"}, lower_neg},
      {"lower-sub", {"Sub"}, lower_sub},
      {"lower-reciprocal", {"Reciprocal"}, lower_reciprocal},
      {"lower-div", {"Div"}, lower_div},
      {"lower-abs", {"Abs"}, lower_abs},
      {"lower-pow", {"Pow"}, lower_pow},
      {"lower-sign", {"Sign"}, lower_sign},
      {"lower-round", {"Round"}, lower_round},
      {"lower-ceil", {"Ceil"}, lower_ceil},
      {"lower-mod", {"Mod"}, lower_mod},
      {"lower-is-nan", {"IsNaN"}, lower_is_nan},
      {"lower-is-inf", {"IsInf"}, lower_is_inf},
      {"lower-equal", {"Equal"}, lower_equal},
      {"lower-or-equal", {"LessOrEqual", "GreaterOrEqual"}, lower_or_equal},
      {"lower-order-by-swapping", {"Less", "Greater"}, swap_comparison},
      {"lower-order-by-floats", {"Less", "Greater"}, order_by_floats},
      {"lower-logic", {"Not", "And", "Or", "Xor"}, lower_logic},
      {"lower-where", {"Where"}, lower_where},
      {"lower-dropout", {"Dropout"}, lower_dropout},
      {"lower-cast", {"Cast"}, lower_cast},
      {"lower-identity", {"Identity"}, lower_identity},
  };
}

}  // namespace regraft::passes::lowering
