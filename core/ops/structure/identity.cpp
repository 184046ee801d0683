// Ops that pass their operand on, or look only at its shape: Identity, Dropout, BitCast, Shape and Size.
#include <algorithm>

#include "regraft/core/ops/math/random.h"
#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

void infer_identity(const Node& node, std::span<Facts> out) {
  const Facts& input = required_operand(node, 0).facts;
  out[0] = {input.type, input.contents};
}

std::vector<Data> run_identity(const Call& call) {
  require(!call.inputs().empty(), "operand 0 is missing");
  return {call.inputs()[0]};
}

bool may_be_training(const Node& dropout) { return dropout.operand(2) && known_int(dropout.operand(2)) != 0; }

void infer_dropout(const Node& node, std::span<Facts> out) {
  infer_like_input(node, out);
  if (out.size() > 1) out[1].type = Type::tensor(ElementType::Bool, out[0].type.shape);
}

std::vector<Data> run_dropout(const Call& call) {
  const Tensor& data = call.tensor(0);
  const std::vector<double> ratio = call.has(1) ? call.tensor(1).to_doubles() : std::vector{0.5};
  require(ratio.size() == 1 && ratio[0] >= 0 && ratio[0] < 1, "the ratio must be one number in [0, 1)");
  if (call.has(2) && int_operand(call, 2) != 0 && ratio[0] != 0) return drop_out(call, ratio[0]);
  if (call.node().outputs().size() < 2) return {data};
  // Before opset 12, which added the training mode, ONNX Runtime leaves the mask false.
  if (!call.has(2) && call.node().output(1)->is_used()) call.not_portable("the mask outside training");
  Mover mask(call, ElementType::Bool, data.shape());
  mask.fill(Tensor::scalar(true));
  return {data, std::move(mask).finish()};
}

bool dropout_can_fail(const Node& node) {
  if (node.operand(2) && known_count(node.operand(2)) != 1) return true;
  if (!node.operand(1)) return false;
  const Tensor* given = node.operand(1)->constant();
  const double ratio = given && given->count() == 1 ? given->to_doubles()[0] : -1;
  return !(ratio >= 0 && ratio < 1);
}

void infer_bit_cast(const Node& node, std::span<Facts> out) {
  out[0].type =
      Type::tensor(static_cast<ElementType>(node.attribute<int64_t>("to")), required_operand(node, 0).shape());
}

std::vector<Data> run_bit_cast(const Call& call) {
  const Tensor& input = call.tensor(0);
  const auto to = static_cast<ElementType>(call.attribute<int64_t>("to"));
  require(bit_width(to) == bit_width(input.type()), "{} and {} differ in width", name_of(input.type()), name_of(to));
  TensorBuffer result = call.allocate(to, input.shape());
  input.read(result.bytes());
  if (to == ElementType::Bool && std::ranges::any_of(result.as<uint8_t>(), [](uint8_t byte) { return byte > 1; })) {
    call.not_portable("a bool that is neither 0 nor 1");
  }
  return {std::move(result).finish()};
}

template <class T>
std::vector<T> listed_sizes(const Node& shape_op, const std::vector<T>& sizes) {
  const int64_t rank = std::ssize(sizes);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const auto given = shape_op.attributes().get_or<int64_t>(name, fallback);
    return sizes.begin() + std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  return {bound("start", 0), std::max(bound("start", 0), bound("end", rank))};
}

void infer_shape(const Node& node, std::span<Facts> out) {
  out[0].type = Type::tensor(ElementType::I64, unknown_sizes(1));
  if (const auto& shape = required_operand(node, 0).shape()) {
    out[0].contents = listed_sizes(node, *shape);
    out[0].type.shape = Shape{std::ssize(*out[0].contents)};
  }
}

std::vector<Data> run_shape(const Call& call) {
  return {Tensor::list(listed_sizes(call.node(), call.tensor(0).shape()))};
}

void infer_size(const Node& node, std::span<Facts> out) {
  out[0].type = Type::tensor(ElementType::I64, Shape{});
  if (const auto& shape = required_operand(node, 0).shape()) out[0].contents = std::vector{product(*shape)};
}

std::vector<Data> run_size(const Call& call) { return {Tensor::scalar(call.tensor(0).count())}; }

}  // namespace

void add_identity_ops(Definitions& all) {
  all.push_back({"Identity", infer_identity, run_identity, never_fails});
  all.push_back({
      .op = "Dropout",
      .infer = infer_dropout,
      .kernel = run_dropout,
      .can_fail = dropout_can_fail,
      .effect = [](const Node& node) { return may_be_training(node) ? Effect::Random : Effect::Pure; },
  });
  all.push_back({"BitCast", infer_bit_cast, run_bit_cast});
  all.push_back({"Shape", infer_shape, run_shape, never_fails});
  all.push_back({"Size", infer_size, run_size, never_fails});
}

}  // namespace regraft::ops
