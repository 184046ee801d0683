#include "regraft/passes/linear/copies.h"

#include "regraft/passes/folding/growth.h"

namespace regraft::passes::linear {

size_t CopyBudget::other_holders(const Value& constant) {
  if (!shared_) {
    const Graph* root = &constant.graph();
    while (root->owner()) root = &root->owner()->graph();
    std::unordered_map<const void*, size_t> counts;
    shared_.emplace();
    for_each_node(*root, [&](const Node& node) {
      if (!node.is("Constant") || !node.output()->is_used()) return;
      const Tensor& tensor = *node.output()->constant();
      if (const size_t count = ++counts[tensor.storage()]; count > 1) (*shared_)[tensor.storage()] = {tensor, count};
    });
  }
  const auto found = shared_->find(constant.constant()->storage());
  return found == shared_->end() ? 0 : found->second.count - 1;
}

bool CopyBudget::allows_rewriting(const Value& constant) {
  // A parameter's constant stays outside the body, whoever else reads it.
  const size_t copies = constant.uses().size() - (constant.producer() ? 1 : 0) + other_holders(constant);
  if (copies == 0) return true;
  if (!limit_) limit_ = default_fold_limit(constant.graph());
  return constant.constant()->byte_size() * copies <= *limit_;
}

}  // namespace regraft::passes::linear
