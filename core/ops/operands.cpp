#include "regraft/core/ops/operands.h"

#include "regraft/core/error.h"

namespace regraft {

const Value& required_operand(const Node& node, size_t index) {
  const Value* value = node.operand(index);
  require(value, "operand {} is missing", index);
  return *value;
}

std::optional<int64_t> known_count(const Value* value) {
  return value && value->shape() ? product(*value->shape()).constant() : std::nullopt;
}

std::optional<Ints> known_ints(const Value* value) {
  if (!value) return std::nullopt;
  if (value->facts.contents) return to_ints(*value->facts.contents);
  const Tensor* tensor = value->constant();
  if (!tensor || (!is_integer(tensor->type()) && tensor->type() != ElementType::Bool)) return std::nullopt;
  return tensor->to_ints();
}

std::optional<int64_t> known_int(const Value* value) { return known_dim(value).constant(); }

std::optional<std::vector<Dim>> known_dims(const Value* value) {
  // A declared length is not backed by any data, so it must not decide how much is allocated.
  constexpr int64_t kLongestUnknownList = 4096;
  if (value && value->facts.contents) return value->facts.contents;
  if (const auto values = known_ints(value)) return to_shape(*values);
  const auto count = known_count(value);
  if (!count || *count < 0 || *count > kLongestUnknownList) return std::nullopt;
  return std::vector(*count, Dim::unknown());
}

Dim known_dim(const Value* value) { return known_count(value) == 1 ? known_dims(value)->front() : Dim::unknown(); }

}  // namespace regraft
