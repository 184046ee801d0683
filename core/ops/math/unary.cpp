// Functions of one element, activations included.

#include <algorithm>
#include <cmath>

#include "regraft/core/ops/math/curves.h"
#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/map.h"
#include "regraft/core/ops/math/spans.h"

namespace regraft::ops {
namespace {

float knob_of(const Call& call, std::string_view name) { return call.node().attributes().get_or<float>(name, 1); }

template <Curve curve>
std::vector<Data> curve_kernel(const Call& call) {
  const Tensor& x = call.tensor(0);
  require_floats(x.type());
  const Knobs knobs{knob_of(call, "alpha"), knob_of(call, "beta"), knob_of(call, "gamma")};
  return {map_runs<double>(call, {x}, x.type(), Timing::Anytime, [=](std::span<double> run, std::span<const double>) {
    const Knobs own = knobs;
    for (double& value : run) value = curve(value, own);
  })};
}

// A few elements, which may be sizes in the making, come out just as folding gives them.
template <Curve curve, QuickCurve quick>
std::vector<Data> quick_kernel(const Call& call) {
  constexpr int64_t kFew = 8;
  const Tensor& x = call.tensor(0);
  if (call.budget().portable_only || x.type() == ElementType::F64 || x.count() <= kFew)
    return curve_kernel<curve>(call);
  require_floats(x.type());
  const float alpha = knob_of(call, "alpha");
  return {map_runs<float>(call, {x}, x.type(), Timing::Now,
                          [=](std::span<float> run, std::span<const float>) { apply_quickly(quick, run, alpha); })};
}

std::vector<Data> run_gelu(const Call& call) {
  const auto approximate = call.node().attributes().get_or<std::string>("approximate", "none");
  require(approximate == "none" || approximate == "tanh", "'{}' is not a known approximation", approximate);
  return approximate == "tanh" ? quick_kernel<plain<gelu_by_tanh>, QuickCurve::GeluByTanh>(call)
                               : quick_kernel<plain<gelu>, QuickCurve::Gelu>(call);
}

template <class T>
T negated(T x) {
  if constexpr (std::integral<T>) return static_cast<T>(-static_cast<uint64_t>(x));
  return -x;
}

template <class Function>
std::vector<Data> map_numbers(const Call& call, Function function) {
  return {map_elements(call, {call.tensor(0)}, call.tensor(0).type(), Timing::Anytime, function)};
}

std::vector<Data> run_neg(const Call& call) {
  return map_numbers(call, [](auto x) { return negated(x); });
}

std::vector<Data> run_abs(const Call& call) {
  return map_numbers(call, [](auto x) { return std::signbit(x) ? negated(x) : x; });
}

std::vector<Data> run_relu(const Call& call) {
  return map_numbers(call, []<class T>(T x) { return x < T{} ? T{} : x; });
}

std::vector<Data> run_sign(const Call& call) {
  const ElementType type = call.tensor(0).type();
  return {map_elements(call, {call.tensor(0)}, type, Timing::Now, [&]<class T>(T x) -> T {
    if (!std::isnan(x)) return x == 0 ? 0 : std::signbit(x) ? -1 : 1;
    call.not_portable("the sign of NaN");
    return x;
  })};
}

std::vector<Data> run_shrink(const Call& call) {
  const Tensor& x = call.tensor(0);
  const double bias = call.attribute<float>("bias");
  const double threshold = call.attribute<float>("lambd");
  if (!is_float(x.type())) call.not_portable("the rounding of shrunk integers");
  return {map_runs<double>(call, {x}, x.type(), Timing::Anytime, [=](std::span<double> run, std::span<const double>) {
    for (double& value : run) value = value < -threshold ? value + bias : value > threshold ? value - bias : 0;
  })};
}

std::vector<Data> run_is_nan(const Call& call) {
  return {map_elements(call, {call.tensor(0)}, ElementType::Bool, Timing::Anytime,
                       [](std::floating_point auto x) { return std::isnan(x); })};
}

std::vector<Data> run_is_inf(const Call& call) {
  const bool negative = flag(call.node(), "detect_negative");
  const bool positive = flag(call.node(), "detect_positive");
  return {map_elements(call, {call.tensor(0)}, ElementType::Bool, Timing::Anytime,
                       [=](std::floating_point auto x) { return std::isinf(x) && (x < 0 ? negative : positive); })};
}

void infer_test(const Node& node, std::span<Facts> outputs) { infer_broadcast(node, outputs[0], ElementType::Bool); }

template <Dim (*rule)(const Dim&)>
void infer_unary_with(const Node& node, std::span<Facts> outputs) {
  infer_broadcast(node, outputs[0], shared_type(node), [](const Node&, std::span<const Dim> x) { return rule(x[0]); });
}

Dim negative_of(const Dim& x) { return -x; }
Dim magnitude_of(const Dim& x) { return max(x, -x); }
Dim sign_of(const Dim& x) { return min(max(x, -1), 1); }
Dim positive_part_of(const Dim& x) { return max(x, 0); }

struct Unary {
  const char* op;
  decltype(OpDefinition::kernel) kernel;
  decltype(OpDefinition::infer) infer = infer_like_operand;
};

constexpr Unary kUnaryOps[] = {
    {"Abs", run_abs, infer_unary_with<magnitude_of>},
    {"Acos", curve_kernel<plain<::acos>>},
    {"Acosh", curve_kernel<plain<::acosh>>},
    {"Asin", curve_kernel<plain<::asin>>},
    {"Asinh", curve_kernel<plain<::asinh>>},
    {"Atan", curve_kernel<plain<::atan>>},
    {"Atanh", curve_kernel<plain<::atanh>>},
    {"Ceil", curve_kernel<plain<::ceil>>},
    {"Celu", curve_kernel<celu>},
    {"Cos", quick_kernel<plain<::cos>, QuickCurve::Cos>},
    {"Cosh", curve_kernel<plain<::cosh>>},
    {"Elu", quick_kernel<elu, QuickCurve::Elu>},
    {"Erf", quick_kernel<plain<::erf>, QuickCurve::Erf>},
    {"Exp", quick_kernel<plain<::exp>, QuickCurve::Exp>},
    {"Floor", curve_kernel<plain<::floor>>},
    {"Gelu", run_gelu},
    {"HardSigmoid", curve_kernel<hard_sigmoid>},
    {"HardSwish", curve_kernel<plain<hard_swish>>},
    {"IsInf", run_is_inf, infer_test},
    {"IsNaN", run_is_nan, infer_test},
    {"LeakyRelu", curve_kernel<leaky_relu>},
    {"Log", quick_kernel<plain<::log>, QuickCurve::Log>},
    {"Mish", quick_kernel<plain<mish>, QuickCurve::Mish>},
    {"Neg", run_neg, infer_unary_with<negative_of>},
    {"Reciprocal", curve_kernel<plain<reciprocal>>},
    {"Relu", run_relu, infer_unary_with<positive_part_of>},
    {"Round", curve_kernel<plain<::nearbyint>>},
    {"Selu", curve_kernel<selu>},
    {"Shrink", run_shrink},
    {"Sigmoid", quick_kernel<plain<sigmoid>, QuickCurve::Sigmoid>},
    {"Sign", run_sign, infer_unary_with<sign_of>},
    {"Sin", quick_kernel<plain<::sin>, QuickCurve::Sin>},
    {"Sinh", curve_kernel<plain<::sinh>>},
    {"Softplus", quick_kernel<plain<softplus>, QuickCurve::Softplus>},
    {"Softsign", curve_kernel<plain<softsign>>},
    {"Sqrt", curve_kernel<plain<::sqrt>>},
    {"Swish", quick_kernel<swish, QuickCurve::Swish>},
    {"Tan", curve_kernel<plain<::tan>>},
    {"Tanh", quick_kernel<plain<::tanh>, QuickCurve::Tanh>},
    {"ThresholdedRelu", curve_kernel<thresholded_relu>},
};

}  // namespace

void add_unary_ops(Definitions& all) {
  for (const auto& [op, kernel, infer] : kUnaryOps) {
    all.push_back({.op = op, .infer = infer, .kernel = kernel, .can_fail = never_fails, .is_elementwise = true});
  }
}

}  // namespace regraft::ops
