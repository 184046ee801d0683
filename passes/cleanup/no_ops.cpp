// The no-ops whose proof does not fit in a rule.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "regraft/core/control_flow.h"
#include "regraft/core/op.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/passes/cleanup/family.h"
#include "regraft/passes/embedded_rules.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes {
namespace {

// Whether a zero's sign in this value can reach an op that turns it into more than a sign, as 1/x does. The sign of a
// sum of many terms that comes to zero is a matter of rounding.
bool sign_of_zero_matters(const Value& start) {
  constexpr size_t kMaxVisits = 256;
  std::vector<const Value*> pending{&start};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses()) {
      const Node* user = use.user();
      if (use.port() || (!user && use.graph().owner())) return true;
      if (!user) continue;
      if (!is_known_op(user->op()) || is_one_of(*user, {"Reciprocal", "BitCast"})) return true;
      if (user->is("Div") && user->operand(1) == value) return true;
      if (user->is("Cast") && user->output()->element_type() == ElementType::String) return true;
      if (user->is("Pow") && user->operand(0) == value) {
        const Tensor* exponent = user->operand(1)->constant();
        if (!exponent || exponent->splat().value_or(-1) < 0) return true;
      }
      const bool loses_sign =
          is_one_of(*user, {"MatMul", "Gemm", "Conv", "ConvTranspose", "Softmax", "LogSoftmax", "Exp", "Sigmoid", "Abs",
                            "Cos", "Log", "ReduceSum", "ReduceMean", "LayerNormalization", "LSTM", "GRU", "RNN"});
      if (loses_sign || !seen.insert(user).second) continue;
      if (seen.size() > kMaxVisits) return true;
      std::ranges::copy_if(user->outputs(), std::back_inserter(pending), [](const Value* output) {
        return is_float(output->element_type()) || !is_known(output->element_type());
      });
    }
  }
  return false;
}

// x + 0 is x, except that -0 + 0 is +0.
Outcome drop_add_zero(Node& node, Patch& patch) {
  for (size_t side = node.is("Add") ? 0 : 1; side < 2; ++side) {
    const Tensor* constant = node.operand(side)->constant();
    const auto zero = constant ? constant->splat() : std::nullopt;
    if (zero != 0) continue;
    Value* other = node.operand(1 - side);
    if (constant->rank() > 0 && (!other->shape() || other->shape() != node.output()->shape())) {
      return declined("the zeros may widen the result");
    }
    const bool is_exact = !is_float(constant->type()) || std::signbit(*zero) == node.is("Add");
    if (!is_exact && sign_of_zero_matters(*node.output())) return declined("it turns -0 into +0, and that may matter");
    return replace_with(node, other, patch);
  }
  return declined();
}

Outcome drop_inference_dropout(Node& node, Patch& patch) {
  if (!is_pure(node)) return declined("it may be in training mode");
  if (node.outputs().size() > 1 && node.output(1)->is_used()) return declined("its mask is used");
  return replace_with(node, node.operand(0), patch);
}

Outcome drop_whole_slice(Node& node, Patch& patch) {
  const auto axes = slice_axes(node);
  const auto is_whole = [&](const SliceAxis& slice) {
    const Dim& size = (*node.operand(0)->shape())[slice.axis];
    return slice.length == size && (slice.step == 1 || size == 1);
  };
  return axes && std::ranges::all_of(*axes, is_whole) ? replace_with(node, node.operand(0), patch) : declined();
}

Outcome drop_empty_pad(Node& node, Patch& patch) {
  const auto pads = known_ints(node.operand(1));
  const bool pads_nothing = pads && std::ranges::all_of(*pads, [](int64_t pad) { return pad == 0; });
  return pads_nothing ? replace_with(node, node.operand(0), patch) : declined();
}

Outcome drop_gather_in_order(Node& node, Patch& patch) {
  const Value& data = *node.operand(0);
  if (!data.shape() || node.operand(1)->rank() != 1 || data.shape() != node.output()->shape()) return declined();
  auto indices = known_ints(node.operand(1));
  if (!indices) return declined();
  for (int64_t& index : *indices) index += index < 0 ? std::ssize(*indices) : 0;
  return is_identity(*indices) ? replace_with(node, node.operand(0), patch) : declined();
}

// A reduction over single elements. Of floats, only sums and products leave each as it is in every runtime: a maximum
// may start from the lowest finite number.
Outcome drop_reduce_of_one(Node& node, Patch& patch) {
  const Value& data = *node.operand(0);
  const auto& shape = node.output()->shape();
  if (!data.shape() || !shape || (is_one_of(node, {"ReduceMax", "ReduceMin"}) && !is_integer(data.element_type()))) {
    return declined();
  }
  if (data.shape() == shape) return replace_with(node, node.operand(0), patch);
  const auto axes = known_ints(node.operand(1));
  const auto is_single = [&](int64_t axis) { return (*data.shape())[normalize_axis(axis, *data.rank())] == 1; };
  if (!axes || axes->empty() || !std::ranges::all_of(*axes, is_single)) return declined();
  return replace_with(node, patch.add("Squeeze", node.operands()), patch);
}

// Interpolation would weigh in a neighbour by 0, and so spread NaN. A scale just above 1 keeps the shape too.
Outcome drop_resize_to_same_size(Node& node, Patch& patch) {
  if (!node.output()->shape() || node.output()->shape() != node.operand(0)->shape()) return declined();
  const Value* scales = node.operand(2);
  const bool is_unscaled =
      !scales || known_count(scales) == 0 || (scales->constant() && scales->constant()->splat() == 1);
  if (!is_unscaled || node.attribute<std::string>("mode") != "nearest" ||
      node.attribute<std::string>("coordinate_transformation_mode").starts_with("tf_") ||
      node.attribute<std::string>("keep_aspect_ratio_policy") != "stretch") {
    return declined("it may shift or blend elements");
  }
  return replace_with(node, node.operand(0), patch);
}

Outcome drop_empty_concat_operands(Node& node, Patch& patch) {
  const auto is_empty = [&](const Value* part) {
    return part->shape() && (*part->shape())[normalize_axis(node.attribute<int64_t>("axis"), *part->rank())] == 0;
  };
  Values parts = node.operands();
  if (std::erase_if(parts, is_empty) == 0 || parts.empty()) return declined();
  return replace_with(node, parts.size() == 1 ? parts[0] : patch.add("Concat", parts, node.attributes()), patch);
}

}  // namespace

Pass no_ops() {
  return {.name = "no-ops",
          .summary = "Remove nodes that give back an operand",
          .after = {"dead-code"},
          .before = {"constant-folding"},
          .rewrites = [](const PassOptions&) {
            return embedded_rules("cleanup/no_ops.rules",
                                  {{"drop-add-zero", {"Add", "Sub"}, drop_add_zero},
                                   {"drop-inference-dropout", {"Dropout"}, drop_inference_dropout},
                                   {"drop-whole-slice", {"Slice"}, drop_whole_slice},
                                   {"drop-empty-pad", {"Pad"}, drop_empty_pad},
                                   {"drop-gather-in-order", {"Gather"}, drop_gather_in_order},
                                   {"drop-reduce-of-one",
                                    {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"},
                                    drop_reduce_of_one},
                                   {"drop-resize-to-same-size", {"Resize"}, drop_resize_to_same_size},
                                   {"drop-empty-concat-operands", {"Concat"}, drop_empty_concat_operands}});
          }};
}

}  // namespace regraft::passes
