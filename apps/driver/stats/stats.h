#pragma once

#include <map>
#include <string>
#include <vector>

#include "regraft/apps/driver/run.h"
#include "regraft/apps/driver/stats/amount.h"

// What a model costs. docs/stats.md defines each figure.
namespace regraft {

struct Figures {
  // At every depth, without constants.
  int64_t nodes = 0;
  // A node in a loop's body runs once for each trip.
  Amount runs;
  // The elements of constants, each stored tensor once, at its first reader.
  int64_t parameters = 0;
  int64_t parameter_bytes = 0;
  // Over all runs.
  Amount multiply_adds;
  // The most that is live while one of these nodes runs, without parameters.
  Amount peak_bytes;
};

struct NodeStats {
  std::string name;
  std::string op;
  // The bodies that it lies in, as "outer.body > inner.then". Empty in the main graph.
  std::string scope;
  Figures figures;
};

struct Stats {
  // Whether the figures are those of one evaluation. Otherwise an If counts as its costlier branch.
  bool is_measured = false;
  Figures total;
  std::map<std::string, Figures> by_op;
  // In the graph's order. Those in a branch count as if it were taken, unless they are measured.
  std::vector<NodeStats> nodes;
};

// From the facts, and symbolic where sizes and trip counts are open. No size of an input is taken to be 0.
Stats count_stats(const Model& model);
// Of what runs on these arguments. It takes one thread, whatever the options say.
Stats measure_stats(const Graph& graph, std::span<const Data> arguments, RunOptions options = {});

}  // namespace regraft
