#include "regraft/core/evaluate.h"

#include <unordered_map>

#include "regraft/core/op.h"
#include "regraft/core/schema/function.h"

namespace regraft {
namespace {

// Keeps the graph that defines an op from the observer.
class Unobserved {
 public:
  Unobserved(Budget& budget, bool applies) : budget_(budget), observer_(budget.observer) {
    if (applies) budget.observer = nullptr;
  }
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() { budget_.observer = observer_; }

 private:
  Budget& budget_;
  Observer* observer_;
};

}  // namespace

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
  constexpr int64_t kWorkPerNode = 256;
  try {
    budget.spend(kWorkPerNode);
    const OpDefinition* definition = find_op(node.op());
    std::vector<Data> outputs;
    {
      const Unobserved unobserved(budget, node.bodies().empty());
      const Call call(node, inputs, budget);
      outputs = definition && definition->kernel ? definition->kernel(call) : evaluate_function_body(call);
    }
    if (outputs.size() < node.outputs().size()) throw Unsupported("not all of its outputs can be computed");
    outputs.resize(node.outputs().size());
    if (budget.observer) budget.observer->ran(node, inputs, outputs);
    return outputs;
  } catch (const Unsupported& reason) {
    throw Unsupported(str("{}: {}", describe(node), reason.what()));
  } catch (const Error& error) {
    fail("{}: {}", describe(node), error.what());
  }
}

std::vector<Data> evaluate(const Graph& graph, std::span<const Data> arguments, Budget& budget) {
  struct Live {
    Data data;
    size_t reads_left = 0;
  };
  std::unordered_map<const Value*, Live> live;
  const auto define = [&](const Value* value, Data data) {
    if (value->is_used()) live[value] = {std::move(data), value->uses().size()};
  };
  const auto read_all = [&](std::span<Use* const> uses) {
    std::vector<Data> all(uses.size());
    for (size_t k = 0; k < uses.size(); ++k) {
      if (!uses[k]->value()) continue;
      Live& entry = live.at(uses[k]->value());
      all[k] = --entry.reads_left > 0 ? entry.data : std::exchange(entry.data, {});
    }
    return all;
  };

  const Values parameters = graph.parameters();
  require(arguments.size() == parameters.size(), "{} inputs are given for {}", arguments.size(), parameters.size());
  for (size_t k = 0; k < parameters.size(); ++k) define(parameters[k], arguments[k]);
  if (budget.observer) budget.observer->entered(graph, arguments);
  for (const Node& node : graph.nodes()) {
    std::vector<Data> outputs = evaluate(node, read_all(node.inputs()), budget);
    for (size_t k = 0; k < outputs.size(); ++k) define(node.output(k), std::move(outputs[k]));
  }
  if (budget.observer) budget.observer->left(graph);
  return read_all(graph.results());
}

}  // namespace regraft
