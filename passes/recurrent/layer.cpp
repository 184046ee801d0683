#include "regraft/passes/recurrent/layer.h"

#include "regraft/core/ops/operands.h"
#include "regraft/passes/building.h"
#include "regraft/passes/recurrent/weights.h"

namespace regraft::passes {

Dim input_size(const Node& layer, size_t axis) {
  const Value& x = required_operand(layer, kX);
  return x.rank() == 3 ? (*x.shape())[axis] : Dim::unknown();
}

bool may_lack_steps(const Node& layer) {
  const auto layout = layer.attributes().get_or<int64_t>("layout", 0);
  return !layer.attributes().has("has_steps") && input_size(layer, layout != 0 ? 1 : 0).range().min < 1;
}

Value* zeros(Patch& patch, const Value* like, Value* shape) {
  return patch.add("Expand", {patch.constant(TensorBuffer(like->element_type(), {}).finish()), shape});
}

Value* zero_state(Patch& patch, const Node& layer, Value* x) {
  const auto* given = layer.attributes().find<int64_t>("hidden_size");
  Value* width = given ? patch.list({*given}) : sizes_of(patch, layer.operand(kR), 2, 3);
  return zeros(patch, x, joined(patch, {patch.list({direction_count(layer)}), sizes_of(patch, x, 1, 2), width}, 0));
}

Value* is_nonzero(Patch& patch, Value* value) {
  return patch.add("Cast", {value}, {{"to", static_cast<int64_t>(ElementType::Bool)}});
}

}  // namespace regraft::passes
