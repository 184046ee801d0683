#include "regraft/apps/driver/run.h"

#include <algorithm>
#include <thread>

#include "regraft/apps/driver/verify/inputs.h"
#include "regraft/io/onnx/functions.h"
#include "regraft/passes/conditional/family.h"
#include "regraft/patterns/driver.h"

namespace regraft {

Model ready_to_run(Model model, const FeedOptions& options) {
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

std::vector<Data> arguments_for(const Graph& graph, const Feed& feed) { return complete_feed(graph, feed); }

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
