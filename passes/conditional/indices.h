#pragma once

#include <functional>
#include <map>
#include <span>

#include "regraft/passes/conditional/forks.h"
#include "regraft/passes/lowering/builder.h"

namespace regraft::passes::conditional {

// Makes the indices and conditions of choices, each one once. Those among `count` alternatives fail where the given
// index is out of range, by a Gather that does.
class IndexBuilder {
 public:
  using MakeFork = std::function<Value*(Value* condition, Value* if_true, Value* if_false)>;

  explicit IndexBuilder(lowering::Builder& builder) : b_(builder) {}

  // The position of the leaf that the chain gives.
  Value* leaf_position(const Chain& chain);
  // For a Select, from an index that may count from the end.
  Value* from_front(Value* index, int64_t count);
  // The reverse: an i32 or an i64 for a Gather, from a Select's index.
  Value* for_gather(Value* index, int64_t count);
  // Halves the alternatives until one is left. The index is a Select's, or with `wraps` a Gather's.
  Value* bisect(Value* index, bool wraps, const Values& alternatives, const MakeFork& fork);

 private:
  Value* once(Name op, const Values& operands);
  Value* number(int64_t value, ElementType type);
  Value* table(const Ints& entries);
  Value* as_index(Value* index);
  Value* bisect_from(int64_t first, Value* position, std::span<Value* const> alternatives, const MakeFork& fork);

  lowering::Builder& b_;
  std::map<std::pair<std::string_view, Values>, Value*> results_;
  std::map<std::pair<int64_t, ElementType>, Value*> numbers_;
  std::map<Ints, Value*> tables_;
  std::map<Value*, Value*> casts_;
};

// Whether an index provably names one of that many alternatives.
bool is_within(const Value& index, int64_t count);
// The index that IndexBuilder::from_front made this one from, or null.
Value* wrapping_source(const Value& index, int64_t count);

}  // namespace regraft::passes::conditional
