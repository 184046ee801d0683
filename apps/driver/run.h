#pragma once

#include <span>
#include <string>
#include <vector>

#include "regraft/apps/driver/feed.h"
#include "regraft/core/evaluate.h"
#include "regraft/io/tensors/files.h"

// Evaluating a whole model.
namespace regraft {

struct RunOptions {
  Order order = Order::Eager;
  // Zero stands for one on each core.
  size_t threads = 0;
  // For the ops that draw random numbers.
  uint64_t seed = 0;
  Observer* observer = nullptr;
};

// With its local functions opened, and its inputs' sizes as the options give them.
Model ready_to_count(Model model, const FeedOptions& options = {});
// Beyond that, IR's layers become ops where they can, and its variables inputs and outputs.
Model ready_to_run(Model model, const FeedOptions& options = {});

// A lazy run leaves out alternatives only at a Select or a Where, so for one each read of a stack becomes a Select.
Model ready_for_order(Model model, Order order);
// Whether none of these would change the model, so that a caller who keeps it needs no copy.
bool runs_as_it_is(const Model& model, const FeedOptions& options, Order order);

// One for each input: what is given, or else its default, or else a value made up from the seed, on which the graph
// runs. Throws an Error if none is found. Whether it runs on inputs that are all given is not checked.
std::vector<Data> arguments_for(const Graph& graph, const Feed& feed);

// The outputs, in order. Throws an Error that names the node which fails, or cannot be evaluated.
std::vector<NamedData> run_graph(const Graph& graph, std::span<const Data> arguments, const RunOptions& options = {});

// The arguments under their inputs' names.
std::vector<NamedData> named_arguments(const Graph& graph, std::span<const Data> arguments);

}  // namespace regraft
