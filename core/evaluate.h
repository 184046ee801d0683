#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "regraft/core/data.h"
#include "regraft/core/error.h"
#include "regraft/core/graph.h"

namespace regraft {

// The evaluator lacks the op or the type, or would go over its budget. Any other Error means that the model itself
// fails on these operands.
class Unsupported : public Error {
 public:
  using Error::Error;
};

// Is told what really runs, one call at a time. It hears nothing of the nodes that an op is defined by.
class Observer {
 public:
  virtual ~Observer() = default;
  // Around each evaluation of a graph: a body once for each trip.
  virtual void entered(const Graph& /*graph*/, std::span<const Data> /*arguments*/) {}
  virtual void left(const Graph& /*graph*/) {}
  // For a node with bodies, this comes after their evaluations.
  virtual void ran(const Node& node, std::span<const Data> inputs, std::span<const Data> outputs) = 0;
};

enum class Order {
  Eager,  // every node runs, in stages that are spread over threads
  Lazy,   // each condition comes first, and then only the nodes that it needs
};

// What one evaluation may use, and how it goes. It is spent as the evaluation goes.
struct Budget {
  // The largest tensor that may be allocated.
  size_t bytes = std::numeric_limits<size_t>::max();
  // Roughly in operations on one element.
  int64_t work = std::numeric_limits<int64_t>::max();
  // Decline results on which runtimes, or a runtime and the spec, disagree. Folding sets this.
  bool portable_only = false;
  Order order = Order::Eager;
  size_t threads = 1;
  // For the ops that draw random numbers.
  uint64_t seed = 0;
  Observer* observer = nullptr;

  // Each throws Unsupported.
  void allow_bytes(size_t size) const;
  void spend(int64_t amount);
};

// What a kernel is given. The accessors throw an Error if an operand is missing or of another kind.
class Call {
 public:
  Call(const Node& node, std::span<const Data> inputs, Budget& budget)
      : node_(node), inputs_(inputs), budget_(budget) {}

  const Node& node() const { return node_; }
  template <class T>
  const T& attribute(std::string_view name) const {
    return node_.attribute<T>(name);
  }
  // One for each of node().inputs().
  std::span<const Data> inputs() const { return inputs_; }
  bool has(size_t index) const { return index < inputs_.size() && !std::holds_alternative<Nothing>(inputs_[index]); }
  const Tensor& tensor(size_t index) const;
  const Sequence& sequence(size_t index) const;

  Budget& budget() const { return budget_; }
  // Checks the budget first, and spends one unit for each element.
  TensorBuffer allocate(ElementType type, Ints shape) const;
  // Call this on meeting a case where runtimes disagree. It declines if only portable results are wanted.
  void not_portable(std::string_view what) const;

 private:
  const Node& node_;
  std::span<const Data> inputs_;
  Budget& budget_;
};

// One Data for each of node.inputs(), giving one for each of node.outputs(). Errors name the node.
std::vector<Data> evaluate(const Node& node, std::span<const Data> inputs, Budget& budget);
// One Data for each of graph.parameters(), giving one for each of graph.results().
std::vector<Data> evaluate(const Graph& graph, std::span<const Data> arguments, Budget& budget);

}  // namespace regraft
