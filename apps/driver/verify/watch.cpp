#include "regraft/apps/driver/verify/watch.h"

#include <ranges>

#include "regraft/apps/driver/verify/hints.h"
#include "regraft/apps/driver/verify/thresholds.h"
#include "regraft/core/control_flow.h"
#include "regraft/core/evaluate.h"

namespace regraft::probing {
namespace {

std::optional<double> only_number(const Data& data) {
  const auto* tensor = std::get_if<Tensor>(&data);
  if (!tensor || tensor->count() != 1) return std::nullopt;
  const ElementType type = tensor->type();
  if (!is_float(type) && !is_integer(type) && type != ElementType::Bool) return std::nullopt;
  return tensor->to_doubles()[0];
}

class Watcher final : public Observer {
 public:
  // Thrown through the evaluator.
  struct Stop {};

  Watcher(Run& run, const WatchOptions& options) : run_(run), options_(options) {}

  void entered(const Graph& graph, std::span<const Data> arguments) override {
    if (graph.owner() && graph.owner()->is("Loop")) count_trip(*graph.owner());
    frames_.push_back({&graph, ++entries_});
    note_shapes(graph.parameters(), arguments);
  }

  void left(const Graph& graph) override {
    const Frame frame = std::move(frames_.back());
    frames_.pop_back();
    const auto needed = frame.choices.empty() ? std::unordered_set<const Node*>() : needed_nodes(frame);
    for (const auto& [holder, branch] : frame.branches) {
      if (!frame.choices.empty() && !needed.contains(holder)) continue;
      if (frames_.empty()) {
        run_.branches.insert(branch);
      } else {
        frames_.back().branches.emplace(graph.owner(), branch);
      }
    }
  }

  void ran(const Node& node, std::span<const Data> inputs, std::span<const Data> outputs) override {
    run_.ran.insert(&node);
    run_.effort += kEffortPerNode;
    note_shapes(node.outputs(), outputs);
    if (may_have_threshold(node)) {
      for (const int64_t way : ways_crossed(node, inputs, outputs)) run_.crossings.emplace(&node, way);
    }
    if (is_comparison(node)) {
      const auto first = only_number(inputs[0]);
      const auto second = only_number(inputs[1]);
      if (first && second) run_.measures.try_emplace(&node, *first - *second);
    } else if (!node.bodies().empty() || is_choice(node)) {
      note_branch(node, inputs);
    }
    if (&node == options_.last) throw Stop();
    if (run_.effort <= options_.most_effort) return;
    run_.end = Run::End::Failed;
    run_.reason = "it would take too long";
    throw Stop();
  }

  // The evaluator's message names the node, among those of the innermost graph that have yet to run.
  void find_failed_node() {
    if (frames_.empty()) return;
    const Frame& frame = frames_.back();
    for (const Node& node : frame.graph->nodes()) {
      if (node.outputs().empty() || seen_[node.output()].entry == frame.entry) continue;
      if (!run_.reason.contains(describe(node) + ": ")) continue;
      run_.node = &node;
      for (const Use* use : node.inputs()) run_.operand_shapes.push_back(seen_[use->value()].shape);
      return;
    }
  }

 private:
  // One evaluation of a graph.
  struct Frame {
    const Graph* graph;
    int64_t entry;
    // Each with the node of this graph that it is, or lies within.
    std::set<std::pair<const Node*, Branch>> branches;
    std::unordered_map<const Node*, int64_t> choices;
    std::unordered_map<const Node*, int64_t> trips;
  };
  struct Seen {
    int64_t entry = 0;
    Ints shape;
  };

  void note_shapes(std::span<Value* const> values, std::span<const Data> data) {
    for (size_t k = 0; k < values.size(); ++k) {
      Seen& seen = seen_[values[k]];
      seen.entry = frames_.back().entry;
      const auto* tensor = std::get_if<Tensor>(&data[k]);
      if (!tensor) continue;
      seen.shape = tensor->shape();
      if (values[k]->producer()) run_.effort += tensor->count();
    }
  }

  void count_trip(const Node& loop) {
    // Loops within loops multiply.
    constexpr int64_t kNestedShare = 64;
    constexpr int64_t kLongestFixedCount = 1 << 24;
    const int64_t trips = ++frames_.back().trips[&loop];
    if (++all_trips_ <= options_.trips * kNestedShare && trips <= options_.trips) return;
    if (loop.port(Role::Slice) || trip_count(loop).constant().value_or(kLongestFixedCount) < kLongestFixedCount) {
      --all_trips_;
      return;
    }
    run_.end = Run::End::Endless;
    run_.reason = str("{} has not ended after {} trips", describe(loop), trips - 1);
    run_.node = &loop;
    throw Stop();
  }

  void note_branch(const Node& node, std::span<const Data> inputs) {
    Frame& frame = frames_.back();
    int64_t way = 0;
    if (node.is("Loop")) {
      way = std::min(frame.trips[&node], kManyTrips);
    } else if (const auto number = node.is("If") || is_choice(node) ? only_number(inputs[0]) : std::nullopt) {
      way = node.is("Select") ? static_cast<int64_t>(*number) : *number != 0 ? 0 : 1;
      if (node.is("Select")) run_.measures.try_emplace(&node, *number);
      if (!node.is("If")) frame.choices[&node] = way;
    } else {
      return;
    }
    frame.branches.emplace(&node, Branch(&node, way));
  }

  // A choice shows nothing if a later one discards it.
  static std::unordered_set<const Node*> needed_nodes(const Frame& frame) {
    std::unordered_set<const Node*> needed;
    std::vector<const Value*> pending;
    for (const Use* result : frame.graph->results()) pending.push_back(result->value());
    while (!pending.empty()) {
      const Node* node = pending.back() ? pending.back()->producer() : nullptr;
      pending.pop_back();
      if (!node || !needed.insert(node).second) continue;
      if (const auto choice = frame.choices.find(node); choice != frame.choices.end()) {
        pending.push_back(node->operand(0));
        pending.push_back(node->operand(choice->second + 1));
      } else {
        for (const Use* use : node->inputs()) pending.push_back(use->value());
      }
    }
    return needed;
  }

  Run& run_;
  const WatchOptions& options_;
  std::vector<Frame> frames_;
  std::unordered_map<const Value*, Seen> seen_;
  int64_t entries_ = 0;
  int64_t all_trips_ = 0;
};

}  // namespace

Run watch(const Graph& graph, std::span<const Data> inputs, const WatchOptions& options) {
  constexpr size_t kMostBytes = size_t{1} << 32;
  constexpr int64_t kMostWork = int64_t{1} << 44;
  Run run;
  Watcher watcher(run, options);
  Budget budget{.bytes = kMostBytes, .work = kMostWork, .seed = options.seed, .observer = &watcher};
  try {
    run.outputs = evaluate(graph, inputs, budget);
  } catch (const Watcher::Stop&) {
    run.outputs.clear();
  } catch (const Error& error) {
    run.end = dynamic_cast<const Unsupported*>(&error) ? Run::End::Unsupported : Run::End::Failed;
    run.reason = error.what();
    watcher.find_failed_node();
  }
  run.effort += (kMostWork - budget.work) / kWorkPerEffort;
  return run;
}

}  // namespace regraft::probing
