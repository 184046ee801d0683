#include "regraft/passes/building.h"

#include "regraft/core/error.h"

namespace regraft::passes {

Value* scalar(Patch& patch, int64_t value) { return patch.constant(Tensor::scalar(value)); }

Value* size_of(Patch& patch, Value* tensor, int64_t axis) {
  if (tensor->shape()) {
    axis = normalize_axis(axis, *tensor->rank());
    if (const auto size = (*tensor->shape())[axis].constant()) return scalar(patch, *size);
  }
  return pick(patch, patch.add("Shape", {tensor}), 0, scalar(patch, axis));
}

Value* sizes_of(Patch& patch, Value* tensor, int64_t begin, int64_t end) {
  if (tensor->shape()) {
    require(begin <= end && end <= std::ssize(*tensor->shape()), "'{}' has too few axes", tensor->name);
    if (const auto sizes = to_ints(std::span(*tensor->shape()).subspan(begin, end - begin))) return patch.list(*sizes);
  }
  return patch.add("Slice", {patch.add("Shape", {tensor}), patch.list({begin}), patch.list({end})});
}

Value* as_scalar(Patch& patch, Value* value) {
  return value->rank() == 0 ? value : patch.add("Reshape", {value, patch.list({})});
}

Value* as_vector(Patch& patch, Value* value) {
  return value->rank() == 1 ? value : patch.add("Reshape", {value, patch.list({1})});
}

// Min takes integers only from opset 12.
Value* least_of(Patch& patch, Value* a, Value* b) {
  Value* least = patch.add("Min", {a, b});
  return patch.target().objection(*least->producer()) ? patch.add("Where", {patch.add("Less", {a, b}), a, b}) : least;
}

Value* greatest_of(Patch& patch, Value* a, Value* b) {
  Value* most = patch.add("Max", {a, b});
  return patch.target().objection(*most->producer()) ? patch.add("Where", {patch.add("Less", {a, b}), b, a}) : most;
}

Value* transpose(Patch& patch, Value* value, const Ints& perm) {
  return is_identity(perm) ? value : patch.add("Transpose", {value}, {{"perm", perm}});
}

Ints moving_axis(size_t rank, int64_t from, int64_t to) {
  Ints perm = identity_permutation(rank);
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, from);
  return perm;
}

Value* reverse(Patch& patch, Value* value, int64_t axis) {
  return patch.add("Slice",
                   {value, patch.list({-1}), patch.list({Interval().min}), patch.list({axis}), patch.list({-1})});
}

Value* pick(Patch& patch, Value* value, int64_t axis, Value* index) {
  return patch.add("Gather", {value, index}, {{"axis", axis}});
}

Value* iteration_of(Patch& patch, Node& loop) {
  const Port* port = loop.port(Role::Iteration);
  return as_scalar(patch, (port ? *port : patch.add_port(loop, {Role::Iteration}, nullptr)).parameter());
}

}  // namespace regraft::passes
