#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "regraft/core/evaluate.h"
#include "regraft/core/op.h"

// A graph, made ready to run many times.
namespace regraft::evaluation {

struct Plan;

// One node, with the plans of those of its bodies that have run. Only one thread runs it at a time.
class Step {
 public:
  explicit Step(const Node& node);
  Step(Step&&) noexcept;
  Step& operator=(Step&&) noexcept;
  ~Step();

  const Node& node() const { return *node_; }
  bool is_constant() const { return is_constant_; }
  // Errors name the node. The observer is told of it, and of the nodes in its bodies.
  std::vector<Data> run(std::span<const Data> inputs, Budget& budget);
  // A Constant's value, without the cost of a call.
  const Tensor& constant(const Budget& budget);

  // The plan of a body of the node that this thread is running, made on first use. Null for any other graph.
  static Plan* plan_of_running(const Graph& body, const Budget& budget);

 private:
  const Node* node_;
  const OpDefinition* definition_;
  bool is_constant_;
  std::optional<Tensor> constant_;
  std::vector<std::unique_ptr<Plan>> bodies_;
};

// Values are kept in numbered slots: none for an operand that is left out, the parameters, and each step's outputs.
struct Plan {
  static constexpr uint32_t kLeftOut = 0;
  static constexpr uint32_t kFirstParameter = 1;
  static constexpr uint32_t kNoStep = UINT32_MAX;

  struct Entry {
    Step step;
    uint32_t first_input = 0;
    uint32_t first_output = 0;
    // It needs only its index and one alternative.
    bool is_lazy = false;
    // Its work can be handed to another thread.
    bool is_detachable = false;
    // A result is read more than once, so a deferred one is computed at once.
    bool is_reread = false;
  };

  Plan(const Graph& graph, const Budget& budget);

  std::span<const uint32_t> inputs_of(const Entry& entry) const {
    return std::span(inputs).subspan(entry.first_input, entry.step.node().inputs().size());
  }

  const Graph& graph;
  size_t parameter_count = 0;
  // In the graph's order.
  std::vector<Entry> entries;
  std::vector<uint32_t> inputs;
  std::vector<uint32_t> results;
  // For each slot.
  std::vector<uint32_t> read_counts;
  std::vector<uint32_t> producers;
  // Positions in `entries`. At most one of these is filled in; with neither, the entries run in turn.
  std::vector<uint32_t> goals;
  std::vector<std::vector<uint32_t>> stages;
};

std::vector<Data> run(Plan& plan, std::span<const Data> arguments, Budget& budget);

}  // namespace regraft::evaluation
