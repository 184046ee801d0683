// Figures from watching the evaluator.
#include <algorithm>

#include "regraft/apps/driver/stats/tally.h"

namespace regraft::stats {
namespace {

double size_in_memory(const Data& data) {
  if (const auto* tensor = std::get_if<Tensor>(&data)) return static_cast<double>(tensor->byte_size());
  double total = 0;
  if (const auto* sequence = std::get_if<Sequence>(&data)) {
    for (const Tensor& item : sequence->items) total += static_cast<double>(item.byte_size());
  }
  return total;
}

// An op's cost is defined on facts, so it is asked about a twin of the node whose facts are those of this run.
Dim multiply_adds_on(const Node& node, std::span<const Data> inputs, std::span<const Data> outputs) {
  const auto learn = [](Value* value, const Data& data) {
    if (const auto* tensor = std::get_if<Tensor>(&data)) value->facts = Facts::of(*tensor);
  };
  Graph scratch;
  Values operands(node.operand_count());
  for (size_t k = 0; k < operands.size(); ++k) {
    if (node.operand(k)) learn(operands[k] = scratch.add_input("", {}), inputs[k]);
  }
  const Node& twin = scratch.add_node(node.op(), operands, node.attributes(), outputs.size());
  for (size_t k = 0; k < outputs.size(); ++k) learn(twin.output(k), outputs[k]);
  return multiply_adds_of(twin);
}

class Meter : public Observer {
 public:
  explicit Meter(Observer* next) : next_(next) {}

  void entered(const Graph& graph, std::span<const Data> arguments) override {
    ran_.emplace_back();
    const Values parameters = graph.parameters();
    for (size_t k = 0; k < parameters.size(); ++k) bytes_[parameters[k]] = size_in_memory(arguments[k]);
    if (next_) next_->entered(graph, arguments);
  }

  void ran(const Node& node, std::span<const Data> inputs, std::span<const Data> outputs) override {
    ran_.back().push_back(&node);
    for (size_t k = 0; k < outputs.size(); ++k) bytes_[node.output(k)] = size_in_memory(outputs[k]);
    Usage& usage = usages_[&node];
    usage.runs += 1;
    if (counts_multiply_adds(node) && !node.is("Constant"))
      usage.multiply_adds += Amount(multiply_adds_on(node, inputs, outputs));
    if (next_) next_->ran(node, inputs, outputs);
  }

  void left(const Graph& graph) override {
    // Memory is reckoned in the model's order, whichever the evaluator took.
    std::ranges::sort(ran_.back(), {}, &Node::position);
    trace_memory(graph, ran_.back(), [&](const Value& value) { return bytes_.at(&value); }, usages_);
    ran_.pop_back();
    if (next_) next_->left(graph);
  }

  const Usages& usages() const { return usages_; }

 private:
  Observer* next_;
  Usages usages_;
  // For each graph that is under way.
  std::vector<std::vector<const Node*>> ran_;
  // Of each value, when it was last computed.
  std::unordered_map<const Value*, double> bytes_;
};

}  // namespace
}  // namespace regraft::stats

regraft::Stats regraft::measure_stats(const Graph& graph, std::span<const Data> arguments, RunOptions options) {
  stats::Meter meter(options.observer);
  options.threads = 1;
  options.observer = &meter;
  run_graph(graph, arguments, options);
  return stats::summarize(graph, meter.usages(), true);
}
