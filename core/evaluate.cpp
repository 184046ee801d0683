#include "regraft/core/evaluate.h"

#include "regraft/core/evaluation/plan.h"

namespace regraft {

void Budget::allow_bytes(size_t size) const {
  if (size > bytes) throw Unsupported(str("a result of {} bytes is over the limit of {}", size, bytes));
}

void Budget::spend(int64_t amount) {
  if (amount > work) throw Unsupported("it takes too long to compute");
  work -= amount;
}

const Tensor& Call::tensor(size_t index) const {
  require(has(index) && std::holds_alternative<Tensor>(inputs_[index]), "operand {} must be a tensor", index);
  return std::get<Tensor>(inputs_[index]);
}

const Sequence& Call::sequence(size_t index) const {
  require(has(index) && std::holds_alternative<Sequence>(inputs_[index]), "operand {} must be a sequence", index);
  return std::get<Sequence>(inputs_[index]);
}

TensorBuffer Call::allocate(ElementType type, Ints shape) const {
  budget_.allow_bytes(byte_size_of(type, shape));
  budget_.spend(element_count(shape));
  return {type, std::move(shape)};
}

void Call::not_portable(std::string_view what) const {
  if (budget_.portable_only) throw Unsupported(str("runtimes disagree on {}", what));
}

std::vector<Data> evaluate(const Node& node, std::span<const Data> inputs, Budget& budget) {
  return evaluation::Step(node).run(inputs, budget);
}

std::vector<Data> evaluate(const Graph& graph, std::span<const Data> arguments, Budget& budget) {
  if (evaluation::Plan* kept = evaluation::Step::plan_of_running(graph, budget)) return run(*kept, arguments, budget);
  evaluation::Plan plan(graph, budget);
  return run(plan, arguments, budget);
}

}  // namespace regraft
