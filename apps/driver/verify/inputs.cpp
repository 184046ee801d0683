#include "regraft/apps/driver/verify/inputs.h"

#include <algorithm>

#include "regraft/apps/driver/run.h"
#include "regraft/apps/driver/verify/search.h"
#include "regraft/core/error.h"
#include "regraft/core/rewire.h"
#include "regraft/io/onnx/vocabulary.h"
#include "regraft/io/openvino/mapping.h"

namespace regraft {

Model for_evaluation(Model model, const FeedOptions& options) {
  model = ready_to_run(std::move(model), options);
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

std::vector<Data> complete_feed(const Graph& graph, const Feed& feed) {
  Feed settled = feed;
  for (const auto& [input, default_value] : graph.inputs()) {
    if (default_value) settled.given.try_emplace(input->name, *default_value);
  }
  const auto is_given = [&](const GraphInput& input) { return settled.given.contains(input.value->name); };
  if (std::ranges::all_of(graph.inputs(), is_given)) {
    std::vector<Data> all;
    for (const GraphInput& input : graph.inputs()) all.push_back(settled.given.at(input.value->name));
    return all;
  }
  const probing::InputSpace space(graph, settled);
  probing::Trial trial = probing::Search(graph, space, false).find_first();
  require(trial.is_viable(),
          "found no inputs on which the model runs; give some with --feed, or sizes with --dim or "
          "--input-shape. The best try ended with: {}",
          trial.run.reason);
  return std::move(trial.inputs);
}

}  // namespace regraft
