#include "regraft/core/ops/other_versions.h"

#include <cmath>

#include "regraft/core/ops/math/curves.h"
#include "regraft/core/ops/math/map.h"

namespace regraft::ops {
namespace {

// Outside training, ONNX Runtime leaves the mask zero. In opset 7 it had the data's type.
std::vector<Data> run_old_dropout(const Call& call) {
  const Tensor& x = call.tensor(0);
  if (call.node().outputs().size() > 1 && call.node().output(1)->is_used())
    call.not_portable("the mask outside training");
  return {x, call.allocate(call.node().is("Dropout_v7") ? x.type() : ElementType::Bool, x.shape()).finish()};
}

// Of the first operand, times the second if there is one.
std::vector<Data> run_new_curve(const Call& call, Curve curve) {
  const bool is_gated = call.has(1);
  require_floats(call.tensor(0).type());
  const Knobs knobs{.alpha = call.node().attributes().get_or<float>("alpha", 1)};
  return {map_runs<double>(call, is_gated ? operand_pair(call) : std::vector{call.tensor(0)}, call.tensor(0).type(),
                           Timing::Now, [&](std::span<double> x, std::span<const double> y) {
                             for (size_t k = 0; k < x.size(); ++k) x[k] = curve(x[k], knobs) * (is_gated ? y[k] : 1);
                           })};
}

std::vector<Data> run_geglu(const Call& call) {
  const bool by_tanh = call.node().attributes().get_or<std::string>("approximate", "none") == "tanh";
  return run_new_curve(call, by_tanh ? plain<gelu_by_tanh> : plain<gelu>);
}

}  // namespace

decltype(OpDefinition::kernel) kernel_of_other_version(Name op) {
  if (op == "Dropout_v7" || op == "Dropout_v10") return run_old_dropout;
  if (op == "ai.onnx::Expm1") return [](const Call& call) { return run_new_curve(call, plain<::expm1>); };
  if (op == "ai.onnx::Log1p") return [](const Call& call) { return run_new_curve(call, plain<::log1p>); };
  if (op == "ai.onnx::SwiGLU") return [](const Call& call) { return run_new_curve(call, swish); };
  if (op == "ai.onnx::GeGLU") return run_geglu;
  // These kernels know what later opsets added.
  for (const std::string_view type : {"Attention", "Mod", "SpaceToDepth"}) {
    if (op == str("ai.onnx::{}", type)) return find_op(type)->kernel;
  }
  return nullptr;
}

}  // namespace regraft::ops
