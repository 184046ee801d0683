#include "regraft/apps/driver/run.h"

#include <algorithm>
#include <thread>

#include "regraft/core/op.h"
#include "regraft/core/rewire.h"
#include "regraft/io/onnx/functions.h"
#include "regraft/io/onnx/vocabulary.h"
#include "regraft/io/openvino/mapping.h"
#include "regraft/passes/conditional/family.h"
#include "regraft/patterns/driver.h"

namespace regraft {

Model ready_to_count(Model model, const FeedOptions& options) {
  onnx_io::open_functions(model);
  return with_fed_sizes(std::move(model), options);
}

Model ready_for_order(Model model, Order order) {
  if (order != Order::Lazy) return model;
  std::vector<Rewrite> rewrites = passes::raise_selects().rewrites({});
  for (Rewrite& rewrite : rewrites) std::erase(rewrite.roots, Name("Where"));
  const Target any;
  Driver(any).run_to_fixed_point(*model.graph, rewrites);
  return model;
}

Model ready_to_run(Model model, const FeedOptions& options) {
  model = ready_to_count(std::move(model), options);
  std::vector<Node*> pins;
  for_each_node(*model.graph, [&](Node& node) {
    if (node.is(onnx_io::kKeepOp)) pins.push_back(&node);
  });
  for (Node* pin : pins) erase_unused(*pin);
  try {
    return openvino::has_layers(model) ? openvino::without_layers(model) : std::move(model);
  } catch (const Error&) {
    // Only the layers that no op computes stay, and the evaluator names one if it gets there.
    std::vector<Name> ops;
    for_each_node(*model.graph, [&](const Node& node) {
      if (!std::ranges::contains(ops, node.op())) ops.push_back(node.op());
    });
    openvino::open_layers(model, ops);
    return model;
  }
}

bool runs_as_it_is(const Model& model, const FeedOptions& options, Order order) {
  const auto needs_opening = [](const Node& node) { return node.is(onnx_io::kKeepOp) || !is_known_op(node.op()); };
  return order == Order::Eager && options.input_shapes.empty() && options.dims.empty() &&
         !has_node(*model.graph, needs_opening) && !openvino::has_layers(model);
}

std::vector<NamedData> run_graph(const Graph& graph, std::span<const Data> arguments, const RunOptions& options) {
  Budget budget{.order = options.order,
                .threads = options.threads > 0 ? options.threads : std::max(1U, std::thread::hardware_concurrency()),
                .seed = options.seed,
                .observer = options.observer};
  std::vector<Data> results = evaluate(graph, arguments, budget);
  std::vector<NamedData> outputs;
  for (const GraphOutput& output : graph.outputs()) {
    const bool is_optional = output.declared.kind == Type::Kind::Optional;
    outputs.push_back({output.name, std::move(results[outputs.size()]), is_optional});
  }
  return outputs;
}

std::vector<NamedData> named_arguments(const Graph& graph, std::span<const Data> arguments) {
  std::vector<NamedData> named;
  for (const auto& [input, default_value] : graph.inputs())
    named.push_back({input->name, arguments[named.size()], input->declared.kind == Type::Kind::Optional});
  return named;
}

}  // namespace regraft
