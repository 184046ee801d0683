#include "regraft/passes/conditional/indices.h"

#include "regraft/core/conditional/choice.h"

namespace regraft::passes::conditional {

using lowering::axes_between;

bool is_within(const Value& index, int64_t count) { return Interval{0, count - 1}.contains(index_range(index)); }

Value* wrapping_source(const Value& index, int64_t count) {
  const Node* lookup = index.produced_by("Gather");
  const Value* table = lookup ? lookup->operand(0) : nullptr;
  if (!table || table->shape() != Shape{count} || known_ints(table) != axes_between(0, count)) return nullptr;
  return lookup->operand(1);
}

Value* IndexBuilder::once(Name op, const Values& operands) {
  Value*& result = results_[{op.text(), operands}];
  if (!result) result = b_.op(op, operands);
  return result;
}

Value* IndexBuilder::number(int64_t value, ElementType type) {
  Value*& constant = numbers_[{value, type}];
  if (!constant) constant = b_.constant(Tensor::from_ints(type, {}, std::span(&value, 1)));
  return constant;
}

Value* IndexBuilder::table(const Ints& entries) {
  Value*& constant = tables_[entries];
  if (!constant) constant = b_.list(entries);
  return constant;
}

Value* IndexBuilder::as_index(Value* index) {
  if (index->element_type() == ElementType::I32) return index;
  Value*& cast = casts_[index];
  if (!cast) cast = b_.cast(index, ElementType::I64);
  return cast;
}

Value* IndexBuilder::leaf_position(const Chain& chain) {
  Values positions;
  for (int64_t k = 0; k < std::ssize(chain.leaves); ++k) positions.push_back(number(k, ElementType::I64));
  return rebuild_chain(chain, positions, [&](Value* condition, Value* if_true, Value* if_false) {
    return once("Where", {condition, if_true, if_false});
  });
}

Value* IndexBuilder::from_front(Value* index, int64_t count) {
  return index_range(*index).min >= 0 ? index : once("Gather", {table(axes_between(0, count)), index});
}

Value* IndexBuilder::for_gather(Value* index, int64_t count) {
  if (Value* source = wrapping_source(*index, count)) return source;
  if (index_range(*index).min >= 0) return as_index(index);
  // A Gather would count a negative index from the end. It is made one that is too large instead.
  index = as_index(index);
  const ElementType type = index->element_type();
  return once("Where", {once("Less", {index, number(0, type)}), number(count, type), index});
}

Value* IndexBuilder::bisect(Value* index, bool wraps, const Values& alternatives, const MakeFork& fork) {
  const int64_t count = std::ssize(alternatives);
  if (is_within(*index, count)) return bisect_from(0, as_index(index), alternatives, fork);
  Value* position = once("Gather", {table(axes_between(0, count)), wraps ? index : for_gather(index, count)});
  // With nothing to choose between, a choice still has to read the index.
  return bisect_from(0, position, count == 1 ? Values(2, alternatives[0]) : alternatives, fork);
}

Value* IndexBuilder::bisect_from(int64_t first, Value* position, std::span<Value* const> alternatives,
                                 const MakeFork& fork) {
  if (alternatives.size() == 1) return alternatives[0];
  const int64_t half = std::ssize(alternatives) / 2;
  Value* condition = once("Less", {position, number(first + half, position->element_type())});
  Value* lower = bisect_from(first, position, alternatives.first(half), fork);
  return fork(condition, lower, bisect_from(first + half, position, alternatives.subspan(half), fork));
}

}  // namespace regraft::passes::conditional
