#include "regraft/core/custom_op.h"

#include <algorithm>

#include "regraft/core/evaluate.h"

namespace regraft {
namespace {

thread_local const CustomOpScope* current_scope = nullptr;

}  // namespace

CustomOpScope::CustomOpScope(std::span<const CustomOp> ops) : outer_(current_scope) {
  for (const CustomOp& op : ops) {
    OpDefinition definition{op.op};
    definition.infer = [](const Node& node, std::span<Facts> outputs) { given(node).infer(node, outputs); };
    if (op.kernel) definition.kernel = [](const Call& call) { return given(call.node()).kernel(call); };
    if (op.cost) definition.cost = [](const Node& node) { return given(node).cost(node); };
    if (is_known_op(op.op) && !find(op.op)) throw UsageError(str("the op {} is built in", op.op));
    if (!entries_.try_emplace(op.op, op, definition).second) throw UsageError(str("the op {} is defined twice", op.op));
  }
  current_scope = this;
}

CustomOpScope::~CustomOpScope() { current_scope = outer_; }

const OpDefinition* CustomOpScope::find(Name op) {
  if (!current_scope) return nullptr;
  const auto found = current_scope->entries_.find(op);
  return found == current_scope->entries_.end() ? nullptr : &found->second.definition;
}

const CustomOp& CustomOpScope::given(const Node& node) { return current_scope->entries_.at(node.op()).given; }

Type declarable(Type type) {
  if (type.item) type.item = std::make_shared<Type>(declarable(*type.item));
  if (!type.shape) return type;
  for (Dim& size : *type.shape) {
    if (std::ranges::any_of(size.symbols(), &Name::empty, &Symbol::name)) size = Dim::unknown();
  }
  return type;
}

}  // namespace regraft
