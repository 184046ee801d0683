// What a Slice or a Gather throws away need not be computed.
//
//   Gather(Add(MatMul(x, w), b), -1, axis=1)   =>   Add(MatMul(Gather(x, -1, axis=1), w), b)
#include <algorithm>
#include <ranges>

#include "regraft/core/op.h"
#include "regraft/passes/building.h"
#include "regraft/passes/layout/family.h"
#include "regraft/passes/layout/member.h"

namespace regraft::passes {
namespace {

// An op that works on each position along an axis alone.
struct Step {
  Member member;
  // For each operand, its own axis for that one, if it has it.
  std::vector<std::optional<int64_t>> axes;
  // The one operand that varies along it and is not a constant.
  size_t data = 0;
};

bool computes(const Node& node) {
  constexpr std::string_view kOps[] = {"MatMul",           "Clip",    "LayerNormalization",
                                       "RMSNormalization", "Softmax", "LogSoftmax"};
  const OpDefinition* definition = find_op(node.op());
  return (definition && definition->is_elementwise && !node.is("CastLike")) ||
         std::ranges::contains(kOps, node.op().text());
}

std::optional<Step> step_behind(Value& value, int64_t axis, bool drops_axis) {
  const Node* node = value.producer();
  if (!node || !value.has_one_use() || node->outputs().size() != 1 || !computes(*node)) return std::nullopt;
  Layout without_axis = Layout::transposed(*value.shape(), identity_permutation(*value.rank()));
  without_axis.blocks[axis].sizes.clear();
  auto member = member_at({&value, nullptr, std::move(without_axis)});
  if (!member) return std::nullopt;
  Step step{std::move(*member)};
  std::optional<size_t> data;
  for (const auto& [operand, use, axes, broadcasts] : step.member.frame.tensors) {
    if (!use) continue;
    const auto own = std::ranges::find(axes, axis) - axes.begin();
    const bool has_axis = own < std::ssize(axes);
    const bool varies = has_axis && (*operand->shape())[own] != 1;
    if (!operand->constant() && (varies || (has_axis && drops_axis))) {
      if (data || !varies) return std::nullopt;
      data = step.axes.size();
    }
    // A part of a weight that others read would be stored twice.
    if (operand->constant() && varies && !operand->has_one_use()) return std::nullopt;
    step.axes.push_back(varies || (has_axis && drops_axis) ? std::optional(own) : std::nullopt);
  }
  if (!data) return std::nullopt;
  step.data = *data;
  return step;
}

// Runtimes fuse products and arithmetic with the arithmetic that follows, and DequantizeLinear with any op.
bool may_precede(const Step& step) {
  const Node& node = *step.member.node;
  const Node* before = node.operand(step.data)->producer();
  if (!before) return true;
  return node.is("MatMul") ? !before->is("DequantizeLinear") : is_view(*before) || !before->bodies().empty();
}

Value* cut_like(Patch& patch, const Node& cut, Value* value, int64_t axis) {
  if (cut.is("Gather")) {
    return pick(patch, value, axis, (*value->shape())[axis] == 1 ? scalar(patch, 0) : cut.operand(1));
  }
  const Tensor axes = Tensor::from_ints(cut.operand(1)->element_type(), {1}, Ints{axis});
  return patch.add("Slice", {value, cut.operand(1), cut.operand(2), patch.constant(axes), cut.operand(4)});
}

Outcome cut_before_computing(Node& cut, Patch& patch) {
  Value* value = cut.operand(0);
  const auto is_fixed = [](const Use* use) { return !use->value() || use->value()->constant(); };
  if (!value->has_one_use() || !value->producer() || !computes(*value->producer()) || value->facts.contents ||
      !std::ranges::all_of(cut.inputs().subspan(1), is_fixed)) {
    return declined();
  }
  const auto frame = frame_of(cut);
  if (!frame || frame->acted.size() != 1) return declined();
  if (typical_traffic(*cut.output()) > typical_traffic(*value) / 2) return declined("it keeps more than half");
  const bool drops_axis = cut.output()->rank() != value->rank();

  constexpr size_t kMaxSteps = 16;
  std::vector<Step> steps;
  for (int64_t axis = frame->acted[0]; steps.size() < kMaxSteps;) {
    auto step = step_behind(*value, axis, drops_axis);
    if (!step) break;
    value = step->member.node->operand(step->data);
    axis = *step->axes[step->data];
    steps.push_back(std::move(*step));
  }
  while (!steps.empty() && !may_precede(steps.back())) steps.pop_back();
  if (steps.empty()) return declined("further up it would take more nodes, or part ops that runtimes fuse");

  Value* result = nullptr;
  for (const auto& [member, axes, data] : std::views::reverse(steps)) {
    const Node& node = *member.node;
    Values operands = node.operands();
    for (size_t k = 0; k < axes.size(); ++k) {
      if (axes[k]) operands[k] = k == data && result ? result : cut_like(patch, cut, operands[k], *axes[k]);
    }
    result = drops_axis ? rebuild(patch, member, operands)[0] : patch.add(node.op(), operands, node.attributes());
  }
  patch.replace(cut.output(), result);
  return applied();
}

}  // namespace

Pass early_slices() {
  return {.name = "early-slices",
          .summary = "Slice before computing, where most of a result is thrown away",
          .group = std::string(kLayoutGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"cut-before-computing", {"Slice", "Gather"}, cut_before_computing}};
          }};
}

}  // namespace regraft::passes
